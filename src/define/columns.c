/*
 * Which columns a dataset is to have.
 *
 * If columns are declared, those.  Otherwise a flow decides the columns that it alone fills, and a
 * flow that joins others must fit the table as it is.
 */
#include "postgres.h"

#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "cdc/layout.h"
#include "cdc/options.h"
#include "define/columns.h"
#include "define/retype.h"
#include "define/widen.h"
#include "source/call/arguments.h"
#include "source/source.h"
#include "source/stars.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sorter.h"
#include "util/walk.h"
#include "write/expressions.h"
#include "write/partition.h"

/* The exact names of the columns that an argument lists. */
List *
columns_resolve(List *names, TupleDesc desc, const char *argument)
{
	List *columns = column_names(desc);
	List *resolved = NIL;

	foreach_ptr(char, name, names)
	{
		char *column = name_of_column(name, columns);

		if (column == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" named in %s does not exist", name, argument),
					errhint("The nearest names are: %s.", names_nearest(name, columns)));
		if (strings_contain(resolved, column))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" appears twice in %s", name, argument));
		resolved = lappend(resolved, column);
	}
	return resolved;
}

/*
 * Like columns_resolve(), for a list of columns to leave out.  One that the stored list has may
 * since have been dropped, and the same definition must still hold.
 */
List *
columns_resolve_except(List *names, List *stored, TupleDesc desc, const char *argument)
{
	List *present = NIL;
	List *gone = NIL;

	foreach_ptr(char, name, names)
	{
		if (name_of_column(name, column_names(desc)) == NULL &&
			name_of_column(name, stored) != NULL)
			gone = lappend(gone, name_of_column(name, stored));
		else
			present = lappend(present, name);
	}
	return list_concat(columns_resolve(present, desc, argument), gone);
}

List *
columns_resolve_sortable(List *names, TupleDesc desc, const char *argument)
{
	List *resolved = columns_resolve(names, desc, argument);

	foreach_ptr(char, name, resolved)
	{
		Oid type = TupleDescAttr(desc, column_index(desc, name))->atttypid;

		if (!type_is_sortable(type))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("cannot use column \"%s\" in %s: type %s has no ordering", name,
						   argument, format_type_be(type)),
					errhint("Cast it to another type in the query."));
	}
	return resolved;
}

/*
 * The columns that a flow fills, if its query has this result.
 *
 * Each domain is replaced by its base type.  An outer join, a truncate in CHANGES or a later
 * constraint would otherwise leave values in the table that a restore refuses.
 */
TupleDesc
columns_filled_by(const Flow *flow, TupleDesc result)
{
	TupleDesc desc = options_kept_desc(flow, result);

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		column->atttypid = getBaseTypeAndTypmod(column->atttypid, &column->atttypmod);
	}
	return desc;
}

static TupleDesc
filled_by(const Flow *flow, const Query *query)
{
	return columns_filled_by(flow, query_result_desc(query));
}

/*
 * Like filled_by(), for a stored flow.  No columns if it is NULL, or if a restore left its query
 * out.
 */
static TupleDesc
filled_by_stored(const Flow *flow)
{
	return flow != NULL && OidIsValid(internal_relation(flow->definition)) ?
			   filled_by(flow, definition_load(flow->definition)) :
			   CreateTemplateTupleDesc(0);
}

static bool
has_same_type(TupleDesc a, TupleDesc b, const char *name)
{
	return column_index(a, name) >= 0 &&
		   column_has_type(column_from_attribute(TupleDescAttr(a, column_index(a, name))),
						   TupleDescAttr(b, column_index(b, name)));
}

/*
 * The Columns of a streaming table that declares none, once one of its flows gives these.
 *
 * A column that only the old flow filled follows the new one: it takes the new type, or goes.  Any
 * other column stays as it is.  New columns are added only with may_add, or to a table without any.
 */
static List *
infer_for_streaming_table(TupleDesc table, TupleDesc given, const Flow *old_flow, List *other_flows,
						  bool may_add)
{
	TupleDesc old = filled_by_stored(old_flow);
	List *shared = NIL;
	List *wanted = NIL;

	foreach_ptr(Flow, other, other_flows)
		shared = list_concat(shared, column_names(filled_by_stored(other)));
	foreach_ptr(char, name, column_names(table))
	{
		bool is_given = column_index(given, name) >= 0;
		bool is_its_own = column_index(old, name) >= 0 && !strings_contain(shared, name);

		if (is_its_own && is_given && !has_same_type(old, given, name))
			wanted = lappend(
				wanted, column_from_attribute(TupleDescAttr(given, column_index(given, name))));
		else if (!is_its_own || is_given)
			wanted = lappend(
				wanted, column_from_attribute(TupleDescAttr(table, column_index(table, name))));
	}
	if (!may_add && column_names(table) != NIL)
		return wanted;
	for (int i = 0; i < given->natts; i++)
	{
		if (column_index(table, NameStr(TupleDescAttr(given, i)->attname)) < 0)
			wanted = lappend(wanted, column_from_attribute(TupleDescAttr(given, i)));
	}
	return wanted;
}

/* The columns that a request's query gives. */
static TupleDesc
columns_of_request(const Request *request)
{
	Flow lists = {.column_list = request->column_list,
				  .except_column_list = request->except_column_list};

	return filled_by(&lists, request->query);
}

static bool
is_wider(Form_pg_attribute column, Form_pg_attribute other)
{
	return can_coerce_type(1, &other->atttypid, &column->atttypid, COERCION_IMPLICIT) &&
		   !can_coerce_type(1, &column->atttypid, &other->atttypid, COERCION_IMPLICIT);
}

/* Each column that any of the TupleDescs has, with its widest type. */
static TupleDesc
merge_widest(List *descs)
{
	TupleDesc all = CreateTemplateTupleDesc(0);

	foreach_ptr(TupleDescData, desc, descs)
	{
		all = columns_merge(all, desc);
		foreach_ptr(char, name, column_names(desc))
		{
			Form_pg_attribute column = TupleDescAttr(desc, column_index(desc, name));

			if (is_wider(column, TupleDescAttr(all, column_index(all, name))))
				column_copy(all, column_index(all, name), name, column);
		}
	}
	return all;
}

/*
 * Does a column of the table keep its type?  It does if some flow gives it that type.  Otherwise it
 * does unless a flow has changed or dropped that column, or newly gives it a wider type.  olds and
 * news have each flow's former and present columns.
 */
static bool
is_settled(TupleDesc table, const char *name, List *olds, List *news)
{
	bool is_disputed = false;

	foreach_ptr(TupleDescData, new, news)
	{
		TupleDesc old = list_nth(olds, foreach_current_index(new));

		if (has_same_type(new, table, name))
			return true;
		if (column_index(old, name) >= 0)
			is_disputed |= !has_same_type(new, old, name);
		else if (column_index(new, name) >= 0)
			is_disputed |= is_wider(TupleDescAttr(new, column_index(new, name)),
									TupleDescAttr(table, column_index(table, name)));
	}
	return !is_disputed;
}

/*
 * The columns of a streaming table once the requests, each with a query, are all of its flows,
 * without the period of a history.  The dataset is NULL if they start afresh.
 */
TupleDesc
columns_of_requests(const Dataset *dataset, List *requests)
{
	TupleDesc table = dataset ? relation_columns(dataset->relid) : CreateTemplateTupleDesc(0);
	TupleDesc shape = CreateTemplateTupleDesc(0);
	List *olds = NIL;
	List *news = NIL;
	TupleDesc given;

	foreach_ptr(Request, request, requests)
	{
		olds = lappend(olds, filled_by_stored(request_find_flow(dataset, request)));
		news = lappend(news, columns_of_request(request));
	}
	given = merge_widest(news);
	if (dataset == NULL)
		return columns_merge(shape, given);
	foreach_ptr(char, name, column_names(table))
	{
		TupleDesc from = is_settled(table, name, olds, news) ? table : given;

		if (column_index(from, name) < 0 || (dataset->has_history && is_period_column(name)))
			continue;
		shape = columns_extend(shape, 1);
		column_copy(shape, shape->natts - 1, name, TupleDescAttr(from, column_index(from, name)));
	}
	return columns_merge(shape, given);
}

/*
 * With new_columns => 'add' the table has every column that a flow gives, even beside declared
 * ones. One that is not declared is wide enough for this flow, even if others fill it too.
 */
static List *
take_in(List *wanted, const Declared *declared, TupleDesc table, TupleDesc given, List *other_flows)
{
	List *filled = column_names(given);

	wanted = list_copy(wanted);
	foreach_ptr(Flow, other, other_flows)
		filled = list_concat(filled, column_names(filled_by_stored(other)));
	foreach_ptr(char, name, filled)
	{
		Column *column = column_find(wanted, name);
		int index = column_index(given, name);
		TupleDesc from = column_index(table, name) >= 0 ? table : given;

		if (column_find(declared->columns, name) != NULL || column_index(from, name) < 0)
			continue;
		if (column == NULL)
		{
			column = column_from_attribute(TupleDescAttr(from, column_index(from, name)));
			wanted = lappend(wanted, column);
		}
		if (index >= 0)
			*column = *column_widest(column, column_of_desc(given, name));
	}
	return wanted;
}

/* Is the query written as it was, while a call in it, such as read_files, has other columns? */
bool
columns_are_inferred_anew(const Request *request, const Flow *old_flow)
{
	List *olds;

	if (strcmp(request->query_text, old_flow->query) != 0 ||
		!OidIsValid(internal_relation(old_flow->definition)))
		return false;
	olds = stars_list_leaves(definition_load(old_flow->definition), NIL);
	foreach_ptr(Leaf, leaf, stars_list_leaves(request->query, NIL))
	{
		const Leaf *old = leaf->number < list_length(olds) ? list_nth(olds, leaf->number) : NULL;

		if (old != NULL && sources_find_by_entry(old->rte) != NULL &&
			sources_find_by_entry(leaf->rte) != NULL &&
			!equalTupleDescs(call_desc(old->rte), call_desc(leaf->rte)))
			return true;
	}
	return false;
}

/*
 * Adjust the undeclared Columns that are wanted, so that no value is cut or rounded.  A column
 * stays as wide as ALTER TABLE or another flow has made it, and in a streaming table it widens to
 * what the flow gives.
 */
static List *
keep_wide(const Dataset *dataset, List *wanted, TupleDesc old, TupleDesc given)
{
	TupleDesc table = relation_columns(dataset->relid);
	List *columns = NIL;

	foreach_ptr(Column, column, wanted)
	{
		Column *stored = column_of_desc(table, column->name);
		const Column *before = column_of_desc(old, column->name);
		const Column *now = column_of_desc(given, column->name);
		Column *kept = column;

		if (stored != NULL && before != NULL && dataset->columns == NULL &&
			!column_same_type(before, stored) && column_widens(column, stored))
			kept = stored;
		if (stored != NULL && now != NULL && dataset->kind != DATASET_VIEW)
			kept = column_widest(kept, now);

		/* The server cannot retype a partition key.  A value that does not fit it is an error. */
		if (stored != NULL && string_equal(partition_column(dataset->relid), kept->name) &&
			column_widens(stored, kept) && column_never_rounds(kept, stored) &&
			!retype_is_in_place(dataset->relid, kept))
			kept = stored;
		columns = lappend(columns, kept);
	}
	return columns;
}

/* A migration may have widened a declared column.  It stays so while it is declared as it was. */
static void
keep_migrated(const Dataset *dataset, List *wanted)
{
	List *old = declared_parse(dataset->columns, false)->columns;

	foreach_ptr(Column, column, wanted)
	{
		const Column *before = column_find(old, column->name);
		const Column *stored = before ? column_of_relation(dataset->relid, column->name) : NULL;

		if (stored == NULL || !column_widens(column, stored) ||
			!equal(before->definition->typeName, column->definition->typeName))
			continue;
		column->type = stored->type;
		column->typmod = stored->typmod;
	}
}

/*
 * Return the Columns that the table is to have after a request, and set what is declared of them.
 * flow is the requested one or NULL, and old_flow the one that it replaces or NULL.
 */
List *
columns_plan(Dataset *dataset, const Request *request, const Flow *flow, const Flow *old_flow,
			 List *other_flows, bool changes_kind, Declared **declaration)
{
	bool is_redeclared =
		request->columns != NULL && !string_equal(request->columns, dataset->columns);
	Declared *declared =
		declared_parse(is_redeclared ? request->columns : dataset->columns, is_redeclared);
	TupleDesc table = relation_columns(dataset->relid);
	TupleDesc given = flow ? filled_by(flow, request->query) : CreateTemplateTupleDesc(0);
	List *wanted = declared->columns;

	if (wanted != NIL && !is_redeclared)
	{
		/* Its type names were resolved when it was declared, perhaps under another path. */
		wanted = NIL;
		foreach_ptr(char, name, column_names(table))
		{
			Column *column = column_from_attribute(TupleDescAttr(table, column_index(table, name)));
			Column *known = column_find(declared->columns, name);

			if (known != NULL)
			{
				column->not_null = known->not_null;
				column->default_value = known->default_value;
				column->automatic = known->automatic;
			}
			wanted = lappend(wanted, column);
		}
	}
	else if (wanted == NIL && flow != NULL &&
			 (flow->kind == FLOW_VIEW || request->kind == DATASET_TOTALS || changes_kind ||
			  request->shape != NULL))
	{
		TupleDesc shape = request->shape ? request->shape : given;

		for (int i = 0; i < shape->natts; i++)
			wanted = lappend(wanted, column_from_attribute(TupleDescAttr(shape, i)));
	}
	else if (wanted == NIL)
		wanted = infer_for_streaming_table(table, given, old_flow, other_flows,
										   old_flow != NULL || (flow != NULL && flow->is_default));
	if (dataset->adds_columns && flow != NULL)
		wanted = take_in(wanted, declared, table, given, other_flows);

	if (declared->columns == NIL && !changes_kind)
		wanted = keep_wide(dataset, wanted, filled_by_stored(old_flow), given);
	else if (is_redeclared)
		keep_migrated(dataset, wanted);
	*declaration = declared;
	return wanted;
}

/* The columns that the definition puts first, in its order. */
static List *
defined_order(const Dataset *dataset, const Request *request, const Flow *flow, List *other_flows)
{
	List *names = NIL;

	foreach_ptr(Column, column, declared_parse(dataset->columns, false)->columns)
		names = lappend(names, column->name);
	if (names != NIL)
		return names;
	if (request->order != NIL)
		return request->order;
	if (flow != NULL && (flow->is_default || (other_flows == NIL && !request->must_exist)))
		return column_names(filled_by(flow, request->query));
	return NIL;
}

/*
 * Store the order in which a new table would have the columns, and return whether that has changed.
 * Call once the table has them all.
 */
bool
columns_set_order(Dataset *dataset, const Request *request, const Flow *flow, List *other_flows)
{
	List *stored = column_names(relation_columns(dataset->relid));
	List *old = dataset->column_order;
	List *order = NIL;

	foreach_ptr(
		char, name,
		list_concat(list_concat_copy(defined_order(dataset, request, flow, other_flows), old),
					stored))
	{
		if (strings_contain(stored, name))
			order = strings_add(order, name);
	}
	dataset->column_order = strings_equal(order, stored) ? NIL : order;
	return !strings_equal(old, dataset->column_order);
}

/* Each flow's columns must go somewhere. */
void
columns_check_flows(const Dataset *dataset)
{
	TupleDesc table = relation_columns(dataset->relid);

	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		TupleDesc given = filled_by_stored(flow);

		foreach_ptr(char, name, column_names(given))
		{
			int index = column_index(table, name);

			if (index < 0)
				ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("column \"%s\" of %s does not exist", name, dataset->name),
						errdetail("Flow \"%s\" gives it, and columns match by name.", flow->name),
						errhint("Leave it out of the flow, or declare it in columns."));
			if (TupleDescAttr(table, index)->attgenerated)
				ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
						errmsg("cannot fill generated column \"%s\" of %s", name, dataset->name),
						errhint("Leave it out of the query."));
			(void) expression_assign((Node *) column_var(given, foreach_current_index(name)),
									 TupleDescAttr(table, index));
		}
	}
}
