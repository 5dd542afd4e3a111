/*
 * Keeping a dataset's partitions in step with DDL on its table.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "define/partitions.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/locks.h"
#include "util/protect.h"
#include "util/query.h"
#include "util/relation.h"
#include "write/partition.h"

#define MANY_PARTITIONS 500

/* Check a partition that a user has created or attached, and give it the table's settings. */
void
partitions_admit(const Dataset *dataset, Oid partition)
{
	if (get_rel_relkind(partition) != RELKIND_RELATION ||
		get_rel_persistence(partition) != RELPERSISTENCE_PERMANENT)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot make %s a partition of dataset %s", relation_name(partition),
					   dataset->name),
				errhint("Use a table that is not partitioned, foreign or unlogged."));
	partition_copy_identity(dataset->relid, partition);
	if (protect_get_row_security(dataset->relid).is_enabled)
		partition_copy_row_security(dataset->relid, partition);
}

/*
 * The partitions that the current role owns; any others are left as they are.  The caller has the
 * dataset's table locked exclusively.
 */
static List *
owned_partitions(const Dataset *dataset)
{
	List *partitions = NIL;

	foreach_oid(partition, find_inheritance_children(dataset->relid, NoLock))
	{
		if (relation_is_owned(partition))
			partitions = lappend_oid(partitions, partition);
	}
	return partitions;
}

void
partitions_follow_owner(const Dataset *dataset)
{
	const char *owner = quote_identifier(GetUserNameFromId(dataset->owner, false));

	foreach_oid(partition, owned_partitions(dataset))
		ddl_run_sql("ALTER TABLE %s OWNER TO %s", relation_name(partition), owner);
}

void
partitions_follow_schema(const Dataset *dataset)
{
	const char *schema = quote_identifier(get_namespace_name(get_rel_namespace(dataset->relid)));

	foreach_oid(partition, owned_partitions(dataset))
		ddl_run_sql("ALTER TABLE %s SET SCHEMA %s", relation_name(partition), schema);
}

/* Partitions that are named after the table take its new name. */
void
partitions_follow_name(const Dataset *dataset, const char *old_name)
{
	char *prefix = psprintf("%s_", old_name);

	foreach_oid(partition, owned_partitions(dataset))
	{
		char *name = get_rel_name(partition);

		if (strncmp(name, prefix, strlen(prefix)) == 0)
			ddl_run_sql("ALTER TABLE %s RENAME TO %s", relation_name(partition),
						quote_identifier(partition_choose_name(
							dataset->relid, name + strlen(prefix), get_rel_namespace(partition))));
	}
}

void
partitions_follow_identity(const Dataset *dataset)
{
	foreach_oid(partition, owned_partitions(dataset))
		partition_copy_identity(dataset->relid, partition);
}

static void
drop_partitions(void *partitions)
{
	foreach_oid(partition, (List *) partitions)
	{
		ResourceOwner outer;

		partition_lock_relations(partition);
		outer = locks_borrow();
		relation_drop(partition);
		locks_give_back(outer);
	}
}

/*
 * The dataset's table is about to be dropped.  The server would keep a lock on each partition's
 * types, constraints and triggers too, and run out of slots.  So drop many partitions beforehand,
 * keeping only the locks on relations.  If something depends on one, leave them to the server.
 */
void
partitions_before_drop(Oid relid)
{
	List *partitions;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return;
	LockRelationOid(relid, AccessExclusiveLock);
	partitions = find_inheritance_children(relid, NoLock);
	if (list_length(partitions) > MANY_PARTITIONS)
	{
		ErrorData *error = attempt_anything(drop_partitions, partitions);

		if (error != NULL && error->sqlerrcode != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST)
			ReThrowError(error);
	}
}
