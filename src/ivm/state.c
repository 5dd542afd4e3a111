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
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ivm/state.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

char *
state_name(int32 dataset_id, int number)
{
	return psprintf("state_%d_%d", dataset_id, number);
}

/* Does the step's table exist, with the step's columns? */
bool
state_fits(const Step *step)
{
	Relation table = try_table_open(internal_relation(step->state), AccessShareLock);
	bool fits = table != NULL && table->rd_rel->relkind == RELKIND_RELATION &&
				RelationGetNumberOfAttributes(table) == step->desc->natts;

	for (int i = 0; fits && i < step->desc->natts; i++)
	{
		Form_pg_attribute has = TupleDescAttr(RelationGetDescr(table), i);
		Form_pg_attribute wants = TupleDescAttr(step->desc, i);

		fits = has->atttypid == wants->atttypid && has->atttypmod == wants->atttypmod &&
			   (has->attcollation == wants->attcollation || !OidIsValid(wants->attcollation)) &&
			   strcmp(NameStr(has->attname), NameStr(wants->attname)) == 0;
	}
	if (table != NULL)
		table_close(table, NoLock);
	return fits;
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
	/* Groups are updated in place, which the free space keeps off the index. */
	const char *options = step->kind == STEP_AGGREGATE ? "WITH (fillfactor = 90)" : "";

	follow_dataset(relation_create_internal(step->state, step->desc, "", options), dataset);
}

Target *
state_target(const Step *step)
{
	bool is_grouped = step->kind == STEP_AGGREGATE;

	if (!state_fits(step))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("state table %s was altered during a refresh", step->state));
	return target_create(internal_relation(step->state), column_names(step->desc),
						 row_first_columns(is_grouped ? step->key_count : step->desc->natts),
						 is_grouped ? MATCH_VALUE : MATCH_IMAGE);
}

/* Drop all of a dataset's state tables but the first few. */
void
states_drop(int32 dataset_id, int keep)
{
	Oid relid;

	while (OidIsValid(relid = internal_relation(state_name(dataset_id, ++keep))))
		relation_drop(relid);
}

/* After a change of owner, or a restore. */
void
states_follow_dataset(const Dataset *dataset)
{
	Oid relid;

	for (int i = 1; OidIsValid(relid = internal_relation(state_name(dataset->id, i))); i++)
		follow_dataset(relid, dataset);
}
