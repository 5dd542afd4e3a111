/*
 * Keeping what a flow has settled about its columns from one refresh to the next.
 *
 * Conventions are stored by the path of the call, since one query may read two countries' folders.
 * A call whose path has been changed keeps those that came from a file that it still matches.  They
 * outlast a full refresh, because the file that showed them may be gone by then.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/convention.h"
#include "format/file/decoder.h"
#include "source/files/conventions.h"
#include "util/compat.h"

/* Does the call's path match this file, whose name starts with its volume? */
bool
call_reads_file(const FileCall *call, const char *file)
{
	size_t length = strlen(call->pattern->volume);

	return pg_strncasecmp(file, call->pattern->volume, length) == 0 && file[length] == '/' &&
		   pattern_match(call->pattern, file + length + 1) == PATH_MATCHES;
}

static void
adopt(SettledColumn *column, const StoredConvention *stored)
{
	/* The column may have been given another type since. */
	bool applies = (stored->convention & conventions_of_family(column->converter->family)) != 0;

	column->convention = applies ? stored->convention : CONVENTION_UNKNOWN;
	column->basis = applies ? stored->basis : BASIS_NONE;
	column->currency = stored->currency;
	column->origin = (Place){stored->file, stored->line};
}

/*
 * Give the settler's columns their stored conventions.  Call in its memory context, before its
 * first file.
 */
void
conventions_load(Settler *settler, const Flow *flow, const FileCall *call)
{
	Bitmapset *own = NULL;
	Bitmapset *disputed = NULL;

	foreach_ptr(StoredConvention, stored, convention_list(flow->id))
	{
		int i =
			matcher_find(settler->matcher, stored->column_name, (int) strlen(stored->column_name));
		bool is_own = strcmp(stored->path, call->path) == 0;
		SettledColumn *column;

		if (i < 0)
			continue;

		/* Another path's convention counts only if it came from a file that this call reads. */
		if (!is_own && (bms_is_member(i, own) || !call_reads_file(call, stored->file)))
			continue;
		column = &settler->columns[i];

		/* If this path covers two earlier ones that disagree, the column starts unsettled. */
		if (!is_own && column->basis != BASIS_NONE && stored->convention != CONVENTION_UNKNOWN &&
			stored->convention != (int32) column->convention)
			disputed = bms_add_member(disputed, i);
		if (is_own)
			own = bms_add_member(own, i);
		if (is_own || column->basis == BASIS_NONE)
			adopt(column, stored);
		column->is_changed = !is_own;
	}
	disputed = bms_del_members(disputed, own);
	for (int i = -1; (i = bms_next_member(disputed, i)) >= 0;)
	{
		settler->columns[i].convention = CONVENTION_UNKNOWN;
		settler->columns[i].basis = BASIS_NONE;
	}
}

/* Call in the transaction that writes the file's rows.  The caller holds the dataset's lock. */
void
conventions_store(Settler *settler, const Flow *flow, const FileCall *call)
{
	for (int i = 0; i < settler->count; i++)
	{
		SettledColumn *column = &settler->columns[i];

		if (!column->is_changed)
			continue;
		convention_save(&(StoredConvention){
			flow->id, call->path, field_key(column->name, (int) strlen(column->name)),
			column->convention, (char) column->basis, column->currency, column->origin.file,
			column->origin.line});
		column->is_changed = false;
	}
}

/* Add a line for each thing that is settled.  The lines name files, so they are for the owner. */
void
conventions_explain(StringInfo out, const Flow *flow, const FileCall *call)
{
	Settler *settler = decoder_create(&call->format, call->desc, NULL)->settler;

	conventions_load(settler, flow, call);
	for (int i = 0; i < settler->count; i++)
	{
		const SettledColumn *column = &settler->columns[i];
		const char *name = quote_identifier(column->name);

		if (column->basis != BASIS_NONE)
			appendStringInfo(out, "\n  %s has %s, ", name, convention_describe(column->convention));
		if (column->basis == BASIS_OPTION)
			appendStringInfoString(out, "by an option");
		else if (column->basis != BASIS_NONE)
			appendStringInfo(out, "by %s in %s",
							 column->basis == BASIS_VALUE ? "the value" : "the format",
							 place_describe(column->origin));
		if (column->currency != NULL && conventions_of_family(column->converter->family) != 0)
			appendStringInfo(out, "\n  %s is in %s", name, column->currency);
	}
}
