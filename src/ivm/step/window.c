/*
 * Putting a WINDOW step into words, for a view's signature and for dlt.explain().
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "ivm/step/window.h"
#include "util/compat.h"
#include "util/names.h"

bool
window_call_is_rank(const WindowFunc *function)
{
	return function->winfnoid == F_ROW_NUMBER || function->winfnoid == F_RANK_ ||
		   function->winfnoid == F_DENSE_RANK_;
}

/* What the step's state rests on besides the query. */
char *
window_signature(const Step *step)
{
	const Windowing *window = step->window;
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, " bound %d ties", window->bound);
	foreach_int(column, window->tie_columns)
		appendStringInfo(&text, " %d", column);
	appendStringInfoString(&text, " then");
	foreach_int(column, window->minor_tie_columns)
		appendStringInfo(&text, " %d", column);
	appendStringInfoString(&text, " calls");
	foreach_ptr(WindowCall, call, window->calls)
		appendStringInfo(&text, " %d/" INT64_FORMAT, call->carried, call->cap);
	return text.data;
}

char *
window_describe(const Step *step)
{
	const Windowing *window = step->window;
	int keys = list_length(window->partition);
	List *rules = NIL;

	foreach_ptr(WindowCall, call, window->calls)
	{
		if (!call->is_shown)
			continue;
		if (call->cap != NO_CAP)
			rules = strings_add(rules, psprintf("top " INT64_FORMAT, call->cap));
		else if (window_call_is_rank(call->function))
			rules = strings_add(rules, "running count");
		else if (call->carry != CARRY_NONE)
			rules = strings_add(rules, "running aggregate");
		else
			rules = strings_add(rules, "sliding frame");
	}
	if (keys == 0)
		return psprintf("window: %s, over all rows", strings_join(rules, ", "));
	return psprintf("window: %s, by %d key%s", strings_join(rules, ", "), keys,
					keys == 1 ? "" : "s");
}
