/*
 * Accumulators in the rows of a state table.
 *
 * Usually each has a column.  A wide pivot has more of them than a table has columns, or than a
 * page has room for, so they are then packed into arrays, which TOAST can move out of the row.  The
 * arrays are short, since a query unpacks one again for each element that it reads.  A tally of
 * scales is itself an array, and is packed as text.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/step/expr.h"
#include "ivm/step/packing.h"
#include "ivm/step/sql.h"
#include "util/compat.h"

#define ARRAY_LENGTH 32

static Var *
add_column(List **columns, Oid type, Oid collation)
{
	*columns = lappend(
		*columns, makeVar(1, (AttrNumber) (list_length(*columns) + 1), type, -1, collation, 0));
	return llast(*columns);
}

static Node *
element_of(Var *array, const Accumulator *accumulator)
{
	SubscriptingRef *element = makeNode(SubscriptingRef);

	element->refcontainertype = array->vartype;
	element->refelemtype = element->refrestype = get_element_type(array->vartype);
	element->reftypmod = -1;
	element->refcollid = array->varcollid;
	element->refupperindexpr = list_make1(make_int4(accumulator->element));
	element->refexpr = (Expr *) array;
	return (Node *) element;
}

/* The array of that type which has room left, or a new one. */
static Var *
array_with_room(List **columns, const int *lengths, Oid type, Oid collation)
{
	foreach_node(Var, column, *columns)
	{
		int length = lengths[foreach_current_index(column)];

		if (column->vartype == type && column->varcollid == collation && length > 0 &&
			length < ARRAY_LENGTH)
			return column;
	}
	return add_column(columns, type, collation);
}

/*
 * Give each accumulator its place, and return a Var for each column of the state, of which the
 * keys' are given.  *values gets an expression over those for each key and each accumulator.
 */
List *
packing_lay_out(List *keys, List *accumulators, List **values)
{
	int width = list_length(keys) + list_length(accumulators);
	int *lengths = palloc0(sizeof(int) * width);
	List *columns = list_copy(keys);

	*values = list_copy(keys);
	foreach_ptr(Accumulator, accumulator, accumulators)
	{
		bool is_text = accumulator->kind == ACCUMULATE_SCALES;
		Oid array_type = InvalidOid;
		Var *column;

		if (list_length(accumulators) > MAX_UNPACKED &&
			(is_text || !type_is_array_domain(accumulator->type)))
			array_type = get_array_type(is_text ? TEXTOID : accumulator->type);
		if (!OidIsValid(array_type))
		{
			column = add_column(&columns, accumulator->type, accumulator->collation);
			*values = lappend(*values, column);
		}
		else
		{
			column = array_with_room(&columns, lengths, array_type,
									 is_text ? DEFAULT_COLLATION_OID : accumulator->collation);
			accumulator->element = ++lengths[column->varattno - 1];
			*values = lappend(*values, element_of(column, accumulator));
		}
		accumulator->column = column->varattno - 1;
	}
	return columns;
}

/* The SQL for the state's columns after the keys, from that for each accumulator. */
List *
packing_sql(const Step *step, List *accumulators)
{
	List **elements = palloc0(sizeof(List *) * step->desc->natts);
	char **columns = palloc0(sizeof(char *) * step->desc->natts);
	List *result = NIL;

	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		char *sql = list_nth(accumulators, foreach_current_index(accumulator));

		if (accumulator->element == 0)
			columns[accumulator->column] = sql;
		else
			elements[accumulator->column] =
				lappend(elements[accumulator->column], accumulator->kind == ACCUMULATE_SCALES ?
														   psprintf("%s::pg_catalog.text", sql) :
														   sql);
	}
	for (int i = step->key_count; i < step->desc->natts; i++)
		result = lappend(result, columns[i] ? columns[i] :
											  psprintf("ARRAY[%s]", sql_select_list(elements[i])));
	return result;
}

static bool
is_packed(const Step *step)
{
	return list_length(step->accumulators) > MAX_UNPACKED;
}

/* The elements of one column. */
typedef struct Elements
{
	Datum *values;
	bool *nulls;
	int count;
} Elements;

/* Fetch the keys and then the accumulators from a row of the state. */
void
packing_read(const Step *step, TupleTableSlot *row, Datum *values, bool *nulls)
{
	int plain_count = is_packed(step) ? step->key_count : step->desc->natts;
	Elements *arrays;

	slot_getallattrs(row);
	memcpy(values, row->tts_values, sizeof(Datum) * plain_count);
	memcpy(nulls, row->tts_isnull, sizeof(bool) * plain_count);
	if (!is_packed(step))
		return;

	arrays = palloc0(sizeof(Elements) * step->desc->natts);
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		int i = step->key_count + foreach_current_index(accumulator);
		Elements *elements = &arrays[accumulator->column];

		values[i] = row->tts_values[accumulator->column];
		nulls[i] = row->tts_isnull[accumulator->column];
		if (accumulator->element == 0 || nulls[i])
			continue;
		if (accumulator->element == 1)
		{
			ArrayType *array = DatumGetArrayTypeP(values[i]);
			TypeCacheEntry *type = lookup_type_cache(ARR_ELEMTYPE(array), 0);

			deconstruct_array(array, type->type_id, type->typlen, type->typbyval, type->typalign,
							  &elements->values, &elements->nulls, &elements->count);
		}
		nulls[i] =
			accumulator->element > elements->count || elements->nulls[accumulator->element - 1];
		if (!nulls[i])
			values[i] = elements->values[accumulator->element - 1];
		if (!nulls[i] && accumulator->kind == ACCUMULATE_SCALES)
			values[i] =
				OidInputFunctionCall(F_ARRAY_IN, TextDatumGetCString(values[i]), INT8OID, -1);
	}
}

static Datum
array_of(const Elements *elements, Oid array_type)
{
	TypeCacheEntry *type = lookup_type_cache(get_element_type(array_type), 0);

	return PointerGetDatum(construct_md_array(elements->values, elements->nulls, 1,
											  (int[]){elements->count}, (int[]){1}, type->type_id,
											  type->typlen, type->typbyval, type->typalign));
}

/* Make a virtual slot show the row of the state that has these keys and accumulators. */
void
packing_write(const Step *step, const Datum *values, const bool *nulls, TupleTableSlot *row)
{
	int plain_count = is_packed(step) ? step->key_count : step->desc->natts;
	Elements *arrays;

	ExecClearTuple(row);
	memcpy(row->tts_values, values, sizeof(Datum) * plain_count);
	memcpy(row->tts_isnull, nulls, sizeof(bool) * plain_count);
	ExecStoreVirtualTuple(row);
	if (!is_packed(step))
		return;

	arrays = palloc0(sizeof(Elements) * step->desc->natts);
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		int i = step->key_count + foreach_current_index(accumulator);
		Elements *elements = &arrays[accumulator->column];
		Datum value = values[i];

		row->tts_values[accumulator->column] = value;
		row->tts_isnull[accumulator->column] = nulls[i] && accumulator->element == 0;
		if (accumulator->element == 0)
			continue;
		if (accumulator->element == 1)
			*elements = (Elements){palloc(sizeof(Datum) * ARRAY_LENGTH), palloc(ARRAY_LENGTH)};
		if (accumulator->kind == ACCUMULATE_SCALES)
			value = CStringGetTextDatum(OidOutputFunctionCall(F_ARRAY_OUT, value));
		elements->values[elements->count] = value;
		elements->nulls[elements->count++] = nulls[i];
	}
	for (int i = step->key_count; i < step->desc->natts; i++)
	{
		if (arrays[i].count > 0)
			row->tts_values[i] = array_of(&arrays[i], TupleDescAttr(step->desc, i)->atttypid);
	}
}
