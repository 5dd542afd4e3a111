/*
 * The state tables of steps.
 *
 * A dataset's state tables are numbered from 1, in the internal schema.  They belong to the
 * dataset's owner, as whom they are read and written.  That owner could alter one, so its columns
 * are checked before use.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "ivm/step/expr.h"
#include "ivm/step/state.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

#define STATE_PREFIX "state_"
#define ROWS_TO_ANALYZE 1000

char *
state_name(int32 dataset_id, int number)
{
	return psprintf(STATE_PREFIX "%d_%d", dataset_id, number);
}

/* The id of the dataset that the relation is a state table of; or 0. */
int32
state_dataset_id(Oid relid)
{
	char *name = get_rel_namespace(relid) == internal_schema() ? get_rel_name(relid) : NULL;

	if (name == NULL || strncmp(name, STATE_PREFIX, strlen(STATE_PREFIX)) != 0 ||
		get_rel_relkind(relid) != RELKIND_RELATION)
		return 0;
	return (int32) strtol(name + strlen(STATE_PREFIX), NULL, 10);
}

static bool
is_called_on_null(Oid function, void *arg)
{
	return !func_strict(function);
}

static bool
has_call_on_null(Node *node, void *arg)
{
	return node != NULL && (check_functions_in_node(node, is_called_on_null, NULL) ||
							expression_tree_walker(node, has_call_on_null, arg));
}

static void
check_null(void *domain)
{
	domain_check((Datum) 0, true, *(Oid *) domain, NULL, NULL);
}

/*
 * Is the type a domain that may refuse a null?  A CHECK passes for a null unless it has a construct
 * that can tell one, or calls a function that is not strict.  In the latter case we try it out.
 */
static bool
domain_refuses_null(Oid type)
{
	const NodeTag telling[] = {T_NullTest, T_BooleanTest, T_DistinctExpr, T_CoalesceExpr,
							   T_CaseExpr};
	DomainConstraintRef *domain;

	if (get_typtype(type) != TYPTYPE_DOMAIN)
		return false;
	domain = palloc(sizeof(DomainConstraintRef));
	InitDomainConstraintRef(type, domain, CurrentMemoryContext, false);
	foreach_node(DomainConstraintState, constraint, domain->constraints)
	{
		if (constraint->constrainttype == DOM_CONSTRAINT_NOTNULL ||
			(has_call_on_null((Node *) constraint->check_expr, NULL) &&
			 attempt(check_null, &type) != NULL))
			return true;
		for (size_t i = 0; i < lengthof(telling); i++)
		{
			if (expr_find((Node *) constraint->check_expr, telling[i]) != NIL)
				return true;
		}
	}
	return false;
}

/*
 * Return the columns of a step's state table.  A domain that refuses nulls is stored as its base
 * type, since an outer join may pad the column with nulls, which would fail a restore.
 */
static TupleDesc
stored_desc(const Step *step)
{
	TupleDesc desc = CreateTupleDescCopy(step->desc);

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (domain_refuses_null(column->atttypid))
			column->atttypid = getBaseTypeAndTypmod(column->atttypid, &column->atttypmod);
	}
	return desc;
}

/* The domains that the step's state, if it has any, stores as their base types. */
List *
state_stripped_domains(const Step *step)
{
	List *domains = NIL;

	if (!step_has_state(step))
		return NIL;
	for (int i = 0; i < step->desc->natts; i++)
	{
		if (domain_refuses_null(TupleDescAttr(step->desc, i)->atttypid))
			domains = lappend_oid(domains, TupleDescAttr(step->desc, i)->atttypid);
	}
	return domains;
}

/* Does the step's table exist, with the step's columns? */
bool
state_fits(const Step *step)
{
	Relation table = try_table_open(internal_relation(step->state), AccessShareLock);
	TupleDesc desc = stored_desc(step);
	bool fits = table != NULL && table->rd_rel->relkind == RELKIND_RELATION &&
				RelationGetNumberOfAttributes(table) == desc->natts;

	for (int i = 0; fits && i < desc->natts; i++)
	{
		Form_pg_attribute has = TupleDescAttr(RelationGetDescr(table), i);
		Form_pg_attribute wants = TupleDescAttr(desc, i);

		/* The domain itself will do until the next rebuild. */
		if (has->atttypid == TupleDescAttr(step->desc, i)->atttypid)
			wants = TupleDescAttr(step->desc, i);
		fits = has->atttypid == wants->atttypid && has->atttypmod == wants->atttypmod &&
			   (has->attcollation == wants->attcollation || !OidIsValid(wants->attcollation)) &&
			   strcmp(NameStr(has->attname), NameStr(wants->attname)) == 0;
	}
	if (table != NULL)
		table_close(table, NoLock);
	return fits;
}

/*
 * Does the step's table fit, and has it kept its rows?  It may have lost them in a restore: a dump
 * that takes its snapshot before a truncating rebuild has committed gets the table empty.
 */
bool
state_is_whole(const Dataset *dataset, const Step *step)
{
	Relation table;
	bool has_pages;

	if (step->state_number >= dataset->state_count || !state_fits(step))
		return false;
	table = table_open(internal_relation(step->state), NoLock);
	has_pages = RelationGetNumberOfBlocks(table) > 0;
	table_close(table, NoLock);
	return has_pages || dataset->state_rows[step->state_number] == 0;
}

static void
follow_dataset(Oid relid, const Dataset *dataset)
{
	SavedRole saved;

	relation_attach_to(relid, dataset->relid);
	if (relation_owner(relid) == dataset->owner)
		return;
	role_enter_internal(&saved);
	ATExecChangeOwner(relid, dataset->owner, true, AccessExclusiveLock);
	role_leave(&saved);
	CommandCounterIncrement();
}

/* Make the step an empty table, in place of any that it has. */
void
state_create(const Step *step, const Dataset *dataset)
{
	/* These steps update rows, and free space in each page lets those be HOT updates. */
	bool updates = step->kind == STEP_AGGREGATE || step->kind == STEP_PARTITION_RECOMPUTE ||
				   step->kind == STEP_WINDOW;

	follow_dataset(relation_create_internal(step->state, stored_desc(step), "",
											updates ? "WITH (fillfactor = 90)" : ""),
				   dataset);
}

static List *
state_key(const Step *step)
{
	if (step->kind == STEP_PARTITION_RECOMPUTE)
		return step->partition_key;
	return step->has_key ? step->key : row_first_columns(step->desc->natts);
}

Target *
state_target(const Step *step)
{
	Target *target;

	if (!state_fits(step))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("state table %s was altered during a refresh", step->state));
	target =
		target_create(internal_relation(step->state), column_names(step->desc), state_key(step),
					  step->kind == STEP_AGGREGATE || step->windows ? MATCH_VALUE : MATCH_IMAGE);
	target->is_state = true;
	return target;
}

/*
 * As state_target(), and index the key if need be: it may have changed with a source's primary key.
 */
Target *
state_indexed_target(const Step *step)
{
	Target *target = state_target(step);

	target_ensure_index(target);
	return target;
}

/*
 * Analyze a state table, from a small sample.  Autovacuum would come too late for the steps that
 * read it next, and until then the planner takes even a table of one row to have ten pages of them.
 */
void
state_analyze(const Step *step)
{
	int guc_level = NewGUCNestLevel();

	guc_override("default_statistics_target", "10");
	guc_override("client_min_messages", "error");
	ddl_run_sql("ANALYZE (SKIP_LOCKED) %s.%s", INTERNAL_SCHEMA, step->state);
	AtEOXact_GUC(false, guc_level);
}

static double
analyzed_rows(const Step *step)
{
	Relation table = table_open(internal_relation(step->state), AccessShareLock);
	double rows = table->rd_rel->reltuples;

	table_close(table, NoLock);
	return rows;
}

/* Note what a writer did to the state, and analyze it again each time that it has doubled. */
void
state_count_rows(Dataset *dataset, const Step *step, const Tally *tally)
{
	int64 *rows = &dataset->state_rows[step->state_number];

	*rows += tally->inserted - tally->deleted;
	if (tally->inserted > tally->deleted && *rows >= ROWS_TO_ANALYZE &&
		(double) *rows > 2 * analyzed_rows(step))
		state_analyze(step);
}

/* Drop all of a dataset's state tables but the first few. */
void
states_drop(int32 dataset_id, int keep)
{
	for (int number = keep + 1;; number++)
	{
		Oid relid = internal_relation(state_name(dataset_id, number));

		if (!OidIsValid(relid))
			break;
		relation_drop(relid);
	}
}

/* Truncate a dataset's state tables.  This acts as the owner, who may have put triggers on them. */
void
states_empty(const Dataset *dataset)
{
	SavedRole saved;

	role_enter(dataset->owner, NIL, &saved);
	for (int i = 1; OidIsValid(internal_relation(state_name(dataset->id, i))); i++)
		ddl_run_sql("TRUNCATE ONLY %s.%s", INTERNAL_SCHEMA, state_name(dataset->id, i));
	role_leave(&saved);
}

/* Attach the state tables to their dataset and its owner, after a change of owner or a restore. */
void
states_follow_dataset(const Dataset *dataset)
{
	Oid relid;

	for (int i = 1; OidIsValid(relid = internal_relation(state_name(dataset->id, i))); i++)
		follow_dataset(relid, dataset);
}
