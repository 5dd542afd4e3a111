/*
 * What the options of apply_changes make of a flow's rows.
 *
 * Flow.terms names a flow's stored expressions.  For a flow that takes events, they are the parts
 * of the sequence, the test for a delete and the test for a truncate.  For one that takes
 * snapshots, they are the query for the version.
 *
 * Without sequence_by, the sequence is the time of a table's change or the position of a message,
 * which the query need not select.  It follows the query's own columns, as TIME_COLUMN or among
 * those of effect.h, and so stays with a row in quarantine.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

#include "catalog/definition.h"
#include "cdc/options.h"
#include "cdc/seed.h"
#include "format/message/message.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/sorter.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/expressions.h"

static const struct
{
	const char *name;
	Oid type;
} effect_fields[EFFECT_FIELDS] = {
	{POSITION_COLUMN, INT8OID},		  {SEQ_COLUMN, INT8OID},
	{EFFECT_COLUMN, INT4OID},		  {UNCHANGED_OUTPUTS_COLUMN, TEXTARRAYOID},
	{OTHER_KEY_COLUMN, TEXTARRAYOID}, {COMMITTED_AT_COLUMN, TIMESTAMPTZOID},
	{IS_CREATE_COLUMN, BOOLOID}};

static bool
is_effect_field(const char *name)
{
	for (int i = 0; i < EFFECT_FIELDS; i++)
	{
		if (strcmp(name, effect_fields[i].name) == 0)
			return true;
	}
	return false;
}

/* Describe the rows of a flow that reads messages: its query's result, then effect.h's columns. */
TupleDesc
options_message_desc(TupleDesc result)
{
	TupleDesc desc = columns_extend(result, EFFECT_FIELDS);

	for (int i = 0; i < EFFECT_FIELDS; i++)
	{
		if (column_index(result, effect_fields[i].name) >= 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" of the source has a name that its messages need",
						   effect_fields[i].name),
					errhint("Rename it in a query."));
		TupleDescInitEntry(desc, (AttrNumber) (result->natts + i + 1), effect_fields[i].name,
						   effect_fields[i].type, -1, 0);
	}
	return desc;
}

static TupleDesc
with_time(TupleDesc source)
{
	TupleDesc time = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(time, 1, TIME_COLUMN, TIMESTAMPTZOID, -1, 0);
	return columns_merge(source, time);
}

/* Add to the source all columns that can carry a stream's own order, for expressions to read. */
static TupleDesc
with_orders(TupleDesc source)
{
	return columns_merge(with_time(source), options_message_desc(CreateTemplateTupleDesc(0)));
}

/* Describe the rows of a flow that reads no messages: its result, and perhaps TIME_COLUMN. */
TupleDesc
options_source_desc(const Flow *flow, TupleDesc result)
{
	if (flow->kind == FLOW_APPLY_CHANGES && flow->sequence_by == NULL)
		return with_time(result);
	return result;
}

void
options_require_order(const char *argument, const char *text, Node *expr)
{
	if (!type_is_sortable(exprType(expr)) || exprType(expr) == RECORDOID)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("cannot use \"%s\" as %s: type %s has no ordering", text, argument,
					   format_type_be(exprType(expr))),
				errhint("Cast it to another type."));
}

static Node *
parse_test(const char *text, TupleDesc source, const char *alias)
{
	return text ? expressions_parse_condition(text, source, alias) : makeBoolConst(false, false);
}

static List *
parse_sequence(const Flow *flow, TupleDesc source, const char *alias, const char *order_column)
{
	if (flow->sequence_by != NULL)
		return expressions_parse(flow->sequence_by, source, alias);
	if (flow->kind == FLOW_ONCE)
		return list_make1(seed_first_sequence(TIMESTAMPTZOID));
	if (column_index(source, order_column) >= 0)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("column \"%s\" of the source has a name that its order needs", order_column),
				errhint("Rename it in a query, or give sequence_by."));
	source = with_orders(source);
	return list_make1(column_var(source, column_index(source, order_column)));
}

/*
 * Parse a flow's options.  Without sequence_by, the sequence is order_column, which names one of
 * the columns that with_orders() adds.
 */
EventExpressions
options_parse_expressions(const Flow *flow, TupleDesc source, const char *alias,
						  const char *order_column)
{
	List *sequence = parse_sequence(flow, source, alias, order_column);
	Node *is_delete = parse_test(flow->apply_as_deletes, source, alias);

	/* "(a, b)" means the same as "a, b". */
	if (list_length(sequence) == 1 && IsA(linitial(sequence), RowExpr) &&
		linitial_node(RowExpr, sequence)->args != NIL)
		sequence = linitial_node(RowExpr, sequence)->args;
	foreach_ptr(Node, expr, sequence)
		options_require_order("sequence_by", flow->sequence_by, expr);
	return (EventExpressions){sequence, is_delete,
							  parse_test(flow->apply_as_truncates, source, alias)};
}

/* Return the expressions in the form in which they are stored. */
Query *
options_expressions_to_query(EventExpressions exprs, TupleDesc source)
{
	return expressions_to_query(
		list_concat_copy(exprs.sequence, list_make2(exprs.is_delete, exprs.is_truncate)),
		with_orders(source));
}

/* Bind stored expressions to the columns of the source, by name. */
EventExpressions
options_bind_expressions(const Query *stored, TupleDesc source)
{
	List *exprs = expressions_bind(stored, with_orders(source), InvalidOid);
	int count = list_length(exprs) - 2;

	return (EventExpressions){list_copy_head(exprs, count), list_nth(exprs, count), llast(exprs)};
}

EventExpressions
options_load_expressions(const Flow *flow, TupleDesc source)
{
	return options_bind_expressions(definition_load(flow->terms), source);
}

/* Does this column of the source go into the target? */
static bool
is_kept(const Flow *flow, const char *name)
{
	if (flow->kind == FLOW_APPLY_CHANGES &&
		(is_effect_field(name) || (flow->sequence_by == NULL && strcmp(name, TIME_COLUMN) == 0)))
		return false;
	return flow->column_list != NIL ? strings_contain(flow->column_list, name) :
									  !strings_contain(flow->except_column_list, name);
}

/* The columns of the source that go into the target. */
TupleDesc
options_kept_desc(const Flow *flow, TupleDesc source)
{
	List *kept = NIL;
	TupleDesc desc;

	foreach_ptr(char, name, column_names(source))
	{
		if (is_kept(flow, name))
			kept = lappend(kept, name);
	}
	desc = CreateTemplateTupleDesc(list_length(kept));
	foreach_ptr(char, name, kept)
		column_copy(desc, foreach_current_index(name), name,
					TupleDescAttr(source, column_index(source, name)));
	return desc;
}

/* The names of the columns that a sequence reads. */
List *
options_sequence_reads(List *sequence, TupleDesc source)
{
	List *names = NIL;

	source = with_orders(source);
	foreach_node(Var, var, pull_var_clause((Node *) sequence, 0))
		names = strings_add(names, NameStr(TupleDescAttr(source, var->varattno - 1)->attname));
	return names;
}

/*
 * Return the names of the target's columns that store the sequence's parts unchanged, or NIL if any
 * part is not stored so.
 */
List *
options_kept_sequence(const Dataset *dataset, const Flow *flow, TupleDesc source, List *sequence)
{
	TupleDesc table = relation_columns(dataset->relid);
	List *names = NIL;

	source = with_orders(source);
	foreach_ptr(Var, var, sequence)
	{
		char *name =
			IsA(var, Var) ? NameStr(TupleDescAttr(source, var->varattno - 1)->attname) : NULL;
		Form_pg_attribute column;

		if (name == NULL || !is_kept(flow, name) || column_index(table, name) < 0)
			return NIL;
		column = TupleDescAttr(table, column_index(table, name));
		if (column->atttypid != var->vartype ||
			(column->atttypmod >= 0 && column->atttypmod != var->vartypmod))
			return NIL;
		names = lappend(names, name);
	}
	return names;
}

/* Is this the name of a column that a stream adds, to say where a row came from? */
bool
options_is_origin_column(const char *name)
{
	static const char *const names[] = {"_change_type", "_changed_at", "_change_id",
										"_file",		"_line",	   "_rescued_data"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (strcmp(name, names[i]) == 0)
			return true;
	}
	return message_has_column(name);
}

/*
 * Return expressions over the source for an event's key and, if asked for, its values.
 *
 * A column that only other flows keep gets its default, so that no value is left over from an
 * earlier event.  It is null instead if the flow ignores nulls.
 */
List *
options_row_expressions(const Layout *layout, const Flow *flow, TupleDesc source, bool with_values)
{
	TupleDesc kept = CreateTupleDescCopy(source);
	TupleDesc row = CreateTemplateTupleDesc(layout->width);

	for (int i = 0; i < kept->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(kept, i);

		/* Hide the columns that are not to be matched by name. */
		if (with_values)
			column->attisdropped = !is_kept(flow, NameStr(column->attname));
		else
			column->attisdropped =
				!strings_contain(layout->dataset->keys, NameStr(column->attname));
	}
	for (int i = 0; i < layout->width; i++)
		TupleDescCopyEntry(row, i + 1, layout->desc, i + 1);
	return expressions_assign_by_name(
		kept, row, with_values && !flow->ignore_null_updates ? layout->dataset->relid : InvalidOid);
}

/* Might a key of the source fail to fit the target? */
bool
options_casts_keys(const Layout *layout, TupleDesc source)
{
	foreach_ptr(char, name, layout->dataset->keys)
	{
		Form_pg_attribute from = TupleDescAttr(source, column_index(source, name));
		Form_pg_attribute to = TupleDescAttr(layout->desc, foreach_current_index(name));

		if (from->atttypid != to->atttypid ||
			(to->atttypmod >= 0 && from->atttypmod != to->atttypmod))
			return true;
	}
	return false;
}

/* Return how many columns of a flow's rows an error shows: all but those of effect.h. */
int
options_shown_width(TupleDesc source)
{
	return source->natts - (column_index(source, EFFECT_COLUMN) >= 0 ? EFFECT_FIELDS : 0);
}

/* Raise an error if the key with which row starts is all null.  The error shows the source row. */
void
options_require_key(const Layout *layout, TupleTableSlot *row, TupleTableSlot *source)
{
	int type_column;
	bool is_truncate = false;

	if (layout_has_key(layout, row))
		return;
	slot_getallattrs(source);
	type_column = column_index(source->tts_tupleDescriptor, "_change_type");
	if (type_column >= 0 && !source->tts_isnull[type_column])
		is_truncate =
			strcmp(value_to_text(source->tts_values[type_column],
								 TupleDescAttr(source->tts_tupleDescriptor, type_column)->atttypid),
				   "truncate") == 0;
	ereport(
		ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
		errmsg("row for %s has a null key \"%s\"", layout->dataset->name,
			   strings_join(layout->dataset->keys, "\", \"")),
		errdetail("Failing row contains %s.",
				  row_describe(source, options_shown_width(source->tts_tupleDescriptor))),
		is_truncate ?
			errhint(
				"To follow truncates, add apply_as_truncates => $$_change_type = 'truncate'$$.") :
			errhint("Remove such rows with dlt.expect_or_drop or dlt.expect_or_quarantine."));
}
