/*
 * Datasets that are partitioned: defining them, and having their partitions follow DDL.
 *
 * The server's catalog alone says how a dataset is partitioned, and that never changes.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "define/columns.h"
#include "define/partitioned.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/locks.h"
#include "util/names.h"
#include "util/protect.h"
#include "util/query.h"
#include "util/relation.h"
#include "write/partition.h"

#define MANY_PARTITIONS 500

static char *
resolve_column(const Reshape *reshape, const char *partition_by)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(reshape->wanted));

	if (reshape->wanted == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in partition_by does not exist", partition_by),
				errhint("Give %s a query or columns in the same call.", reshape->dataset->name));
	foreach_ptr(Column, column, reshape->wanted)
		TupleDescInitEntry(desc, foreach_current_index(column) + 1, column->name, column->type,
						   column->typmod, 0);
	return linitial(
		columns_resolve_sortable(list_make1(pstrdup(partition_by)), desc, "partition_by"));
}

/*
 * Replace the empty table of a new dataset by a partitioned one that has the wanted columns.  The
 * rest of the reshaping is still to be done.
 */
void
partitioned_create(Reshape *reshape, const Request *request)
{
	Dataset *dataset = reshape->dataset;
	char *sql = psprintf("CREATE TABLE %s () PARTITION BY LIST (%s)", dataset->name,
						 quote_identifier(resolve_column(reshape, request->partition_by)));
	CreateStmt *statement =
		castNode(CreateStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt);

	linitial_node(PartitionElem, statement->partspec->partParams)->location = -1;
	reshape_replace_table(reshape, statement, request->comment);
}

static void
refuse_change(const Dataset *dataset, const char *column, const char *change)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot redefine %s: that would %s", dataset->name, change),
			column ? errdetail("It is partitioned by \"%s\".", column) :
					 errdetail("It is not partitioned."),
			errhint("Drop the dataset and define it again, or define another that reads it."));
}

/* Refuse what would take another table than the one that an existing dataset has. */
void
partitioned_check_request(const Dataset *dataset, const Request *request, bool changes_kind)
{
	char *column = partition_column(dataset->relid);

	if (request->partition_by != NULL &&
		(column == NULL ||
		 !string_equal(column, name_of_column(request->partition_by,
											  column_names(relation_columns(dataset->relid))))))
		refuse_change(dataset, column, psprintf("partition it by \"%s\"", request->partition_by));
	if (column != NULL && changes_kind)
		refuse_change(dataset, column,
					  psprintf("turn it into a %s", dataset_kind_name(request->kind)));
}

void
partitioned_check_columns(const Reshape *reshape)
{
	char *column = partition_column(reshape->dataset->relid);

	if (column != NULL &&
		(strings_contain(reshape->dropped, column) || column_find(reshape->retyped, column)))
		refuse_change(reshape->dataset, column, psprintf("drop or retype column \"%s\"", column));
}

/* A user has created or attached a partition. */
void
partitioned_admit(const Dataset *dataset, Oid partition)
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
 * The caller has the dataset's table locked exclusively.  Its rights do not reach a partition that
 * somebody else owns, which is left as it is.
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
partitioned_follow_owner(const Dataset *dataset)
{
	const char *owner = quote_identifier(GetUserNameFromId(dataset->owner, false));

	foreach_oid(partition, owned_partitions(dataset))
		ddl_run_sql("ALTER TABLE %s OWNER TO %s", relation_name(partition), owner);
}

void
partitioned_follow_schema(const Dataset *dataset)
{
	const char *schema = quote_identifier(get_namespace_name(get_rel_namespace(dataset->relid)));

	foreach_oid(partition, owned_partitions(dataset))
		ddl_run_sql("ALTER TABLE %s SET SCHEMA %s", relation_name(partition), schema);
}

/* Partitions that are named after the table take its new name. */
void
partitioned_follow_name(const Dataset *dataset, const char *old_name)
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
partitioned_follow_identity(const Dataset *dataset)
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
partitioned_before_drop(Oid relid)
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
