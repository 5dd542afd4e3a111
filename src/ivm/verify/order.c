/*
 * The calls whose result shows the order in which they met their rows.
 *
 * Some only list their rows, as array_agg() does.  Such a result can be compared in any order, by
 * the words or the bytes of its text.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "ivm/verify/leeway.h"
#include "ivm/verify/order.h"
#include "util/compat.h"

#define WHOLE_PARTITION                                                                            \
	(FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_UNBOUNDED_FOLLOWING)

static bool
is_in_word(char byte)
{
	return IS_HIGHBIT_SET(byte) || isalnum((unsigned char) byte);
}

/*
 * Return the leeway of string_agg().  The last value has no delimiter after it, so only a constant
 * one leaves the same text.
 */
static int
delimiter_leeway(Node *delimiter)
{
	Const *constant = (Const *) delimiter;
	char *string;

	if (!IsA(delimiter, Const))
		return LEEWAY_ANY;
	if (constant->constisnull || constant->consttype != TEXTOID)
		return LEEWAY_BYTES;
	string = TextDatumGetCString(constant->constvalue);
	if (string[0] == '\0' || is_in_word(string[0]) || is_in_word(string[strlen(string) - 1]))
		return LEEWAY_BYTES;
	return LEEWAY_WORDS;
}

/* An aggregate of the user's is taken to depend on an order only if it is given one. */
static int
aggregate_leeway(Oid function, List *arguments, bool has_order)
{
	const char *name = get_func_name(function);

	if (function >= FirstGenbkiObjectId)
		return has_order ? LEEWAY_ANY : 0;
	if (strcmp(name, "string_agg") == 0)
		return delimiter_leeway(lsecond(arguments));
	if (strcmp(name, "xmlagg") == 0)
		return LEEWAY_BYTES;

	/* Of the values for one key, jsonb keeps the last. */
	if (strcmp(name, "any_value") == 0 || strstr(name, "jsonb_object_agg") != NULL)
		return LEEWAY_ANY;
	return strcmp(name, "array_agg") == 0 || strstr(name, "json") != NULL ? LEEWAY_WORDS : 0;
}

const WindowClause *
order_window_of(const Query *query, const WindowFunc *call)
{
	foreach_node(WindowClause, window, query->windowClause)
	{
		if (window->winref == call->winref)
			return window;
	}
	return NULL;
}

static int
window_leeway(const WindowFunc *call, const WindowClause *window)
{
	const char *name = get_func_name(call->winfnoid);

	if (!call->winagg)
		return strstr(name, "rank") != NULL || strcmp(name, "cume_dist") == 0 ? 0 : LEEWAY_ANY;
	if ((window->frameOptions & FRAMEOPTION_ROWS) &&
		(window->frameOptions & WHOLE_PARTITION) != WHOLE_PARTITION)
		return LEEWAY_ANY;
	return aggregate_leeway(call->winfnoid, call->args, window->orderClause != NIL);
}

/*
 * How the value of a call or an ARRAY sublink may vary if it meets tied rows; 0 if it cannot.  Only
 * a window function needs its query.
 */
int
order_leeway(const Query *query, const Node *call)
{
	const Aggref *aggregate = (const Aggref *) call;

	if (IsA(call, WindowFunc))
		return window_leeway((const WindowFunc *) call,
							 order_window_of(query, (const WindowFunc *) call));
	if (IsA(call, SubLink))
		return LEEWAY_WORDS;
	if (aggregate->aggkind != AGGKIND_NORMAL ||
		(aggregate->aggdistinct != NIL && aggregate->aggorder == NIL))
		return 0;
	return aggregate_leeway(aggregate->aggfnoid, get_tlist_exprs(aggregate->args, false),
							aggregate->aggorder != NIL);
}

/* The sum of the hashes of a text's pieces, which are its words and its other bytes. */
static uint64
hash_pieces(const char *text, bool has_words)
{
	uint64 sum = 0;

	while (*text != '\0')
	{
		int length = 1;

		while (has_words && is_in_word(text[0]) && is_in_word(text[length]))
			length++;
		sum += hash_bytes_extended((const unsigned char *) text, length, 0);
		text += length;
	}
	return sum;
}

/*
 * A hash of a seed and of those columns of a row that are lists by their leeway, in which the order
 * of each list does not count.  Call in a short-lived memory context.
 */
uint64
order_hash_lists(const int *leeway, TupleTableSlot *row, uint64 seed)
{
	TupleDesc desc = row->tts_tupleDescriptor;
	uint64 hash = hash_bytes_uint32_extended(0, seed);

	slot_getallattrs(row);
	for (int i = 0; i < desc->natts; i++)
	{
		Oid output;
		bool is_varlena;
		uint64 pieces;

		if (!(leeway[i] & LEEWAY_LIST) || (leeway[i] & LEEWAY_ANY) || row->tts_isnull[i])
			continue;
		getTypeOutputInfo(TupleDescAttr(desc, i)->atttypid, &output, &is_varlena);
		pieces = hash_pieces(OidOutputFunctionCall(output, row->tts_values[i]),
							 !(leeway[i] & LEEWAY_BYTES));
		hash = hash_bytes_extended((const unsigned char *) &pieces, sizeof(pieces), hash + i);
	}
	return hash;
}
