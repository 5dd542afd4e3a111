/*
 * ON UPDATE CASCADE for rows whose referenced values change places.
 *
 * The server cascades one row at a time.  If A takes the value of B and B that of A, its second
 * cascade would move the rows that its first has just moved, and all would end up with one parent.
 * So for such rows we collect the old and new values, and move the referencing rows in a single
 * statement.  That runs with the rights and snapshots that the server's own would have.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/row.h"
#include "write/writer_state.h"

/* One foreign key. */
typedef struct Cascade
{
	Oid child;
	int count;
	AttrNumber child_columns[INDEX_MAX_KEYS];
	AttrNumber parent_columns[INDEX_MAX_KEYS];
	Oid operators[INDEX_MAX_KEYS]; /* parent = child */
	RowKey *key;				   /* in a row of the parent */
	TupleDesc desc;				   /* of a move: old_0, old_1, ... and then new_0, new_1, ... */
	Tuplestorestate *moves;
} Cascade;

static Cascade *
cascade_create(const Trigger *trigger, TupleDesc parent)
{
	Cascade *self = palloc0(sizeof(Cascade));
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(trigger->tgconstraint));
	List *key = NIL;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", trigger->tgconstraint);
	DeconstructFkConstraintRow(tuple, &self->count, self->child_columns, self->parent_columns,
							   self->operators, NULL, NULL, NULL, NULL);
	ReleaseSysCache(tuple);

	self->child = trigger->tgconstrrelid;
	self->desc = CreateTemplateTupleDesc(2 * self->count);
	for (int i = 0; i < self->count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(parent, self->parent_columns[i] - 1);

		column_copy(self->desc, i, psprintf("old_%d", i), column);
		column_copy(self->desc, self->count + i, psprintf("new_%d", i), column);
		key = lappend_int(key, self->parent_columns[i] - 1);
	}
	self->key = row_key_create(parent, key, MATCH_IMAGE);
	self->moves = tuplestore_begin_heap(false, false, work_mem);
	return self;
}

/*
 * Disable a writer's ON UPDATE CASCADE triggers, and return a Cascade for each.  Trigger events
 * that are queued already still fire.
 */
List *
cascades_begin(ResultRelInfo *info)
{
	List *cascades = NIL;

	if (info->ri_TrigDesc == NULL)
		return NIL;
	for (int i = 0; i < info->ri_TrigDesc->numtriggers; i++)
	{
		Trigger *trigger = &info->ri_TrigDesc->triggers[i];

		if (trigger->tgfoid != F_RI_FKEY_CASCADE_UPD || !writer_trigger_fires(trigger))
			continue;
		trigger->tgenabled = TRIGGER_DISABLED;
		cascades =
			lappend(cascades, cascade_create(trigger, RelationGetDescr(info->ri_RelationDesc)));
	}
	return cascades;
}

/* Note an update for each foreign key whose value it changes.  Call in a short-lived context. */
void
cascades_put(List *cascades, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	foreach_ptr(Cascade, cascade, cascades)
	{
		Datum values[2 * INDEX_MAX_KEYS];
		bool nulls[2 * INDEX_MAX_KEYS];

		if (row_key_equal(cascade->key, old_row, new_row))
			continue;
		for (int i = 0; i < cascade->count; i++)
		{
			int new_place = cascade->count + i;

			values[i] = slot_getattr(old_row, cascade->parent_columns[i], &nulls[i]);
			values[new_place] =
				slot_getattr(new_row, cascade->parent_columns[i], &nulls[new_place]);
		}
		tuplestore_putvalues(cascade->moves, cascade->desc, values, nulls);
	}
}

static char *
update_sql(const Cascade *self, Relation child)
{
	StringInfoData assignments;
	StringInfoData condition;

	initStringInfo(&assignments);
	initStringInfo(&condition);
	for (int i = 0; i < self->count; i++)
	{
		Form_pg_attribute old = TupleDescAttr(self->desc, i);
		Form_pg_attribute column =
			TupleDescAttr(RelationGetDescr(child), self->child_columns[i] - 1);
		const char *name = quote_identifier(NameStr(column->attname));

		appendStringInfo(&assignments, "%s%s = m.new_%d", i > 0 ? ", " : "", name, i);
		appendStringInfoString(&condition, i > 0 ? " AND " : "");
		generate_operator_clause(&condition, psprintf("m.old_%d", i), old->atttypid,
								 self->operators[i], psprintf("c.%s", name), column->atttypid);
		if (OidIsValid(old->attcollation))
			appendStringInfo(&condition, " COLLATE %s", generate_collation_name(old->attcollation));
	}
	return psprintf("UPDATE %s%s c SET %s FROM moves m WHERE %s",
					child->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ",
					relation_name(self->child), assignments.data, condition.data);
}

static void
run_update(const Cascade *self, const char *sql)
{
	EphemeralNamedRelationData moves = {
		.md = {.name = "moves",
			   .tupdesc = self->desc,
			   .enrtype = ENR_NAMED_TUPLESTORE,
			   .enrtuples = (double) tuplestore_tuple_count(self->moves)},
		.reldata = self->moves};
	Snapshot snapshot = InvalidSnapshot;
	Snapshot crosscheck = InvalidSnapshot;
	SPIPlanPtr plan;

	if (SPI_connect() != SPI_OK_CONNECT || SPI_register_relation(&moves) != SPI_OK_REL_REGISTER)
		elog(ERROR, "could not prepare a cascade to %s", relation_name(self->child));
	plan = SPI_prepare(sql, 0, NULL);

	/* A referencing row that our snapshot misses must give a serialization error. */
	if (IsolationUsesXactSnapshot())
	{
		CommandCounterIncrement();
		snapshot = GetLatestSnapshot();
		crosscheck = GetTransactionSnapshot();
	}
	if (SPI_execute_snapshot(plan, NULL, NULL, snapshot, crosscheck, false, true, 0) !=
		SPI_OK_UPDATE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot cascade an update to %s", relation_name(self->child)),
				errhint("Drop the rule that rewrites its updates."));
	SPI_finish();
}

/* Update the referencing table as its owner and without row security, as ri_triggers.c does. */
static void
move_children(const Cascade *self)
{
	Relation child = table_open(self->child, RowExclusiveLock);
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(child->rd_rel->relowner,
						   security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_NOFORCE_RLS);
	run_update(self, update_sql(self, child));
	SetUserIdAndSecContext(user, security);
	table_close(child, NoLock);
}

/* Run the cascades.  Call once the queued triggers, which are for earlier changes, have fired. */
void
cascades_end(List *cascades)
{
	foreach_ptr(Cascade, cascade, cascades)
	{
		if (tuplestore_tuple_count(cascade->moves) > 0)
			move_children(cascade);
		tuplestore_end(cascade->moves);
	}
}
