/*
 * Telling what a deployment has done to a dataset or a view.
 *
 * A stored query is replaced only if it has come to mean something else, so the OID of its view
 * stands for its meaning, whatever its layout and comments.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/definition.h"
#include "script/apply.h"
#include "script/state.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

enum
{
	ASPECT_QUERIES,
	ASPECT_COLUMNS,
	ASPECT_RULES,
	ASPECT_OPTIONS,
	ASPECTS
};

struct ItemState
{
	const Dataset *dataset; /* NULL for a view */
	List *flow_names;
	List *aspects[ASPECTS]; /* strings, which may be NULL, that differ if the aspect does */
};

static char *
view_number(const char *name)
{
	return name ? psprintf("%u", internal_relation(name)) : NULL;
}

static void
describe_dataset(ItemState *state, const Dataset *dataset)
{
	List **aspects = state->aspects;

	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		state->flow_names = lappend(state->flow_names, flow->name);
		aspects[ASPECT_QUERIES] = list_concat(
			aspects[ASPECT_QUERIES],
			list_make5(psprintf("%c %d", flow->kind, flow->ignore_null_updates),
					   view_number(flow->definition), view_number(flow->terms),
					   names_join(flow->column_list), names_join(flow->except_column_list)));
	}
	foreach_ptr(Expectation, rule, expectation_list(dataset->id))
		aspects[ASPECT_RULES] =
			lappend(aspects[ASPECT_RULES], psprintf("%d %c", rule->id, rule->action));
	aspects[ASPECT_COLUMNS] = lappend(aspects[ASPECT_COLUMNS], names_join(dataset->column_order));
	aspects[ASPECT_OPTIONS] = list_concat(
		aspects[ASPECT_OPTIONS],
		list_make5(psprintf("%c %d %d %d %d %s", dataset->policy, dataset->allow_reset,
							dataset->adds_columns, dataset->clusters_for_readers,
							dataset->has_history, dataset_pipeline(dataset)),
				   names_join(dataset->cluster_by), names_join(dataset->keys),
				   names_join(dataset->track_list), names_join(dataset->track_except_list)));
	aspects[ASPECT_OPTIONS] = list_concat(
		aspects[ASPECT_OPTIONS], list_make2(dataset->retention_column, dataset->retention_keep));
}

static void
describe_view(ItemState *state, Oid relid)
{
	TupleDesc columns = relation_columns(relid);

	state->aspects[ASPECT_QUERIES] = list_make1(pg_get_querydef(view_query(relid), false));
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		state->aspects[ASPECT_COLUMNS] =
			lappend(state->aspects[ASPECT_COLUMNS],
					psprintf("%s %u %d %u", NameStr(column->attname), column->atttypid,
							 column->atttypmod, column->attcollation));
	}
}

/* NULL if the item does not exist. */
ItemState *
item_state_take(const ScriptItem *item)
{
	Oid relid = apply_find_relation(item);
	ItemState *state = palloc0(sizeof(ItemState));

	/* A relation that is not the caller's is about to be refused, and must not be read. */
	if (!OidIsValid(relid) || !relation_is_owned(relid))
		return NULL;
	state->aspects[ASPECT_OPTIONS] = list_make1(GetComment(relid, RelationRelationId, 0));
	foreach_ptr(ScriptColumn, column, item->columns)
	{
		AttrNumber number = get_attnum(relid, column->name);

		state->aspects[ASPECT_COLUMNS] =
			lappend(state->aspects[ASPECT_COLUMNS],
					number > 0 ? GetComment(relid, RelationRelationId, number) : NULL);
	}
	state->dataset = dataset_by_relid(relid);
	if (state->dataset != NULL)
		describe_dataset(state, state->dataset);
	else if (get_rel_relkind(relid) == RELKIND_VIEW)
		describe_view(state, relid);
	return state;
}

bool
item_state_is_emptied(const ItemState *before, const ItemState *after)
{
	return before != NULL && before->dataset != NULL && before->dataset->last_refresh != 0 &&
		   after != NULL && after->dataset != NULL && after->dataset->last_refresh == 0;
}

/* A clause with this fate for each flow that the one state has and the other lacks. */
static char *
describe_flows(const ItemState *state, const ItemState *other, const char *fate)
{
	char *text = "";

	foreach_ptr(char, name, state->flow_names)
	{
		if (!strings_contain(other->flow_names, name))
			text = psprintf("%s; flow %s %s", text, name, fate);
	}
	return text;
}

/* Say what a change means for the dataset's rows, to end the reason with.  This sets rebuilds. */
static const char *
consequence(const ItemState *before, const ItemState *after, const bool *differs, bool *rebuilds)
{
	const Dataset *dataset = after->dataset;
	const char *flows;

	if (dataset == NULL || before->dataset == NULL || before->dataset->last_refresh == 0)
		return "";
	if (item_state_is_emptied(before, after))
	{
		*rebuilds = true;
		return "; it is emptied, and will be loaded again";
	}
	if (dataset->kind == DATASET_VIEW)
	{
		*rebuilds = dataset->signature == NULL || differs[ASPECT_RULES];
		return *rebuilds ? "; it will be rebuilt" : "";
	}
	flows = psprintf("%s%s", describe_flows(before, after, "is dropped, and its rows stay"),
					 describe_flows(after, before, "is new, and reads from the start"));
	if (*flows != '\0')
		return flows;
	if (dataset->kind == DATASET_TOTALS && differs[ASPECT_QUERIES])
		return "; its totals stay";
	return differs[ASPECT_QUERIES] || differs[ASPECT_RULES] ? "; that applies to new rows" : "";
}

/*
 * A script's untyped columns are declared with the types that the query gives.  So after a
 * migration the same statements and queries give another text, for the table as it already is.
 */
static bool
is_redeclared(const ItemState *before, const ItemState *after)
{
	if (before->dataset == NULL || after->dataset == NULL ||
		string_equal(before->dataset->columns, after->dataset->columns))
		return false;
	return before->dataset->script_digest != after->dataset->script_digest ||
		   !strings_equal(before->aspects[ASPECT_QUERIES], after->aspects[ASPECT_QUERIES]);
}

/* What a deployment has done to an item.  A state is NULL if the item did not exist. */
ItemChange
item_state_compare(const ItemState *before, const ItemState *after)
{
	static char *const names[ASPECTS] = {"query", "columns", "expectations", "options"};
	ItemChange change = {"replace"};
	bool differs[ASPECTS];
	const char *ending;

	if (before == NULL || after == NULL)
		return (ItemChange){"create"};
	for (int i = 0; i < ASPECTS; i++)
	{
		differs[i] = !strings_equal(before->aspects[i], after->aspects[i]) ||
					 (i == ASPECT_COLUMNS && is_redeclared(before, after));
		if (differs[i])
			change.changed = lappend(change.changed, names[i]);
	}
	if (change.changed == NIL && item_state_is_emptied(before, after))
		change.changed = list_make1("source");
	if (change.changed == NIL)
		return (ItemChange){"unchanged"};
	ending = consequence(before, after, differs, &change.rebuilds);
	change.reason = psprintf("changed: %s%s", strings_join(change.changed, ", "), ending);
	return change;
}
