/*
 * Making the partitions of a table that is partitioned by a list of one column.
 *
 * A partition is created and then attached, which blocks neither readers nor writers of the table.
 * It is empty then, so its readers' logs need no mark.  Nobody else can see it until we commit, so
 * its locks protect nothing.  Only those on its relations are kept, as util/locks.c explains.
 *
 * ATTACH also locks out the writers of each table that a foreign key links to ours, though it
 * changes nothing that they use.  So it gives way to them, and lets that lock go when it ends.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_policy.h"
#include "commands/defrem.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/follow.h"
#include "util/compat.h"
#include "util/locks.h"
#include "util/protect.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"
#include "util/row.h"
#include "util/system.h"
#include "util/value.h"
#include "write/partition.h"
#include "write/references.h"

/* What all partitions of a table have in common. */
typedef struct PartitionTemplate
{
	Oid parent;
	Oid type; /* of the values */
	Oid schema;
	Oid tablespace;
	int relations;	/* the most that one partition has: itself, its indexes and its TOAST */
	bool is_linked; /* to other tables, by foreign keys */
} PartitionTemplate;

typedef struct Attachment
{
	Oid relid;
	const char *sql;
} Attachment;

struct PendingPartitions
{
	MemoryContext context;
	Oid parent;
	List *settings;
	NullableDatum *values;
	int count;
};

/* What the last failure for want of lock slots was to make; see partitions_take_pending(). */
static PendingPartitions *last_pending = NULL;

/* Return the name of a table's partition column, or NULL if it has none.  This takes no lock. */
char *
partition_column(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(relid));
	AttrNumber number;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	number = ((Form_pg_partitioned_table) GETSTRUCT(tuple))->partattrs.values[0];
	ReleaseSysCache(tuple);
	return get_attname(relid, number, true);
}

/* The index of the partition that takes a value, which may be the default one; or -1. */
int
partition_find(PartitionKey key, PartitionDesc partitions, NullableDatum value)
{
	PartitionBoundInfo bounds = partitions->boundinfo;
	bool is_equal = false;
	int offset;

	if (partitions->nparts == 0)
		return -1;
	if (value.isnull)
		return partition_bound_accepts_nulls(bounds) ? bounds->null_index : bounds->default_index;
	offset = partition_list_bsearch(key->partsupfunc, key->partcollation, bounds, value.value,
									&is_equal);
	return offset >= 0 && is_equal ? bounds->indexes[offset] : bounds->default_index;
}

/*
 * Give a partition its parent's replica identity.  Partitions do not inherit that, and a published
 * one refuses deletes without it.
 */
void
partition_copy_identity(Oid parent, Oid relid)
{
	Relation table = table_open(parent, AccessShareLock);
	Relation partition = table_open(relid, AccessShareLock);
	char identity = table->rd_rel->relreplident;
	bool is_same = identity == partition->rd_rel->relreplident;
	Oid index = InvalidOid;

	if (identity == REPLICA_IDENTITY_INDEX)
	{
		foreach_oid(candidate, RelationGetIndexList(table))
		{
			if (get_index_isreplident(candidate))
				index = index_get_partition(partition, candidate);
		}
	}
	table_close(partition, AccessShareLock);
	table_close(table, NoLock);

	if (OidIsValid(index))
		ddl_run_sql("ALTER TABLE %s REPLICA IDENTITY USING INDEX %s", relation_name(relid),
					quote_identifier(get_rel_name(index)));
	else if (!is_same && identity == REPLICA_IDENTITY_FULL)
		ddl_run_sql("ALTER TABLE %s REPLICA IDENTITY FULL", relation_name(relid));
	else if (!is_same && identity != REPLICA_IDENTITY_INDEX)
		ddl_run_sql("ALTER TABLE %s REPLICA IDENTITY %s", relation_name(relid),
					identity == REPLICA_IDENTITY_DEFAULT ? "DEFAULT" : "NOTHING");
}

/*
 * Give a partition its parent's row security.
 *
 * The parent's policies do not cover a partition that is read by its own name.  With row security
 * and no policy, it then shows no rows.  A partition that has policies of its own never loses row
 * security here.
 */
void
partition_copy_row_security(Oid parent, Oid relid)
{
	RowSecurity security = protect_get_row_security(parent);
	RowSecurity old = protect_get_row_security(relid);

	if (old.is_enabled && system_rows(PolicyRelationId, PolicyPolrelidPolnameIndexId,
									  Anum_pg_policy_polrelid, relid) != NIL)
	{
		security.is_enabled = true;
		security.is_forced |= old.is_forced;
	}
	protect_set_row_security(relid, security);
}

/* Describe the parent, under the lock that ATTACH takes, so that nobody else adds a partition. */
static PartitionTemplate
lock_and_describe(Oid parent)
{
	Relation table = table_open(parent, ShareUpdateExclusiveLock);
	TupleDesc desc = RelationGetDescr(table);
	PartitionTemplate common = {parent, RelationGetPartitionKey(table)->parttypid[0],
								RelationGetNamespace(table), table->rd_rel->reltablespace,
								1 + list_length(RelationGetIndexList(table))};
	bool may_have_toast = false;

	for (int i = 0; i < desc->natts; i++)
		may_have_toast |= TupleDescAttr(desc, i)->attstorage != TYPSTORAGE_PLAIN;
	common.relations += may_have_toast ? 2 : 0;
	table_close(table, NoLock);

	/* A reader's lock keeps the foreign keys as they are until we commit. */
	foreach_oid(linked, references_linked_tables(parent))
	{
		LockRelationOid(linked, AccessShareLock);
		(void) find_all_inheritors(linked, AccessShareLock, NULL);
		common.is_linked = true;
	}
	return common;
}

static bool
is_taken(const char *name, Oid schema)
{
	return OidIsValid(get_relname_relid(name, schema)) ||
		   SearchSysCacheExists2(TYPENAMENSP, CStringGetDatum(name), ObjectIdGetDatum(schema));
}

/* A name that is free in the schema, from the table's name and the text of a value or NULL. */
char *
partition_choose_name(Oid parent, const char *value, Oid schema)
{
	char *table = get_rel_name(parent);
	char *word = pstrdup(value ? value : "null");
	char *name;

	for (char *c = word; *c != '\0'; c++)
	{
		if (!IS_HIGHBIT_SET(*c))
			*c = (char) (isalnum((unsigned char) *c) ? pg_ascii_tolower((unsigned char) *c) : '_');
	}
	name = makeObjectName(table, word, NULL);
	for (int number = 2; is_taken(name, schema); number++)
		name = makeObjectName(table, word, psprintf("%d", number));
	return name;
}

static char *
portable_text(Datum value, Oid type)
{
	int level = NewGUCNestLevel();
	char *text;

	guc_use_portable_styles();
	text = value_to_text(value, type);
	AtEOXact_GUC(false, level);
	return text;
}

/* Lock a partition exclusively, with its indexes and TOAST. */
void
partition_lock_relations(Oid relid)
{
	while (OidIsValid(relid))
	{
		Relation table = table_open(relid, AccessExclusiveLock);

		foreach_oid(index, RelationGetIndexList(table))
			LockRelationOid(index, AccessExclusiveLock);
		relid = table->rd_rel->reltoastrelid;
		table_close(table, NoLock);
	}
}

static void
attach_and_unlock(void *arg)
{
	const Attachment *attachment = arg;
	ResourceOwner outer = locks_borrow();

	ddl_run_sql("%s", attachment->sql);
	locks_give_back(outer);
	partition_lock_relations(attachment->relid);
}

/* Create and attach the partition for one value, and return its OID. */
static Oid
make_one(const PartitionTemplate *common, NullableDatum value)
{
	char *text = value.isnull ? NULL : portable_text(value.value, common->type);
	char *name = partition_choose_name(common->parent, text, common->schema);
	char *qualified = quote_qualified_identifier(get_namespace_name(common->schema), name);
	char *parent = relation_name(common->parent);
	char *attach = psprintf("ALTER TABLE %s ATTACH PARTITION %s FOR VALUES IN (%s)", parent,
							qualified, text ? quote_literal_cstr(text) : "NULL");
	Oid relid;

	ddl_run_sql("CREATE TABLE %s (LIKE %s INCLUDING COMPRESSION INCLUDING CONSTRAINTS"
				" INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING STORAGE)",
				qualified, parent);
	relid = get_relname_relid(name, common->schema);
	if (common->is_linked)
		retry_run_keeping_no_locks(attach_and_unlock, &(Attachment){relid, attach});
	else
		ddl_run_sql("%s", attach);
	partition_copy_identity(common->parent, relid);
	partition_copy_row_security(common->parent, relid);
	follow_membership(relid);
	return relid;
}

static Oid
make_one_with_few_locks(const PartitionTemplate *common, NullableDatum value)
{
	ResourceOwner outer = locks_borrow();
	Oid relid = make_one(common, value);

	locks_give_back(outer);
	partition_lock_relations(relid);
	return relid;
}

/*
 * Fill in the relids that are missing.
 *
 * ATTACH reads the bounds of all other partitions to look for an overlap, which for thousands of
 * new ones takes longer than all else.  Ours cannot overlap, so each is taken out of pg_inherits
 * until the last has been made.
 */
static void
make_missing(const PartitionTemplate *common, const NullableDatum *values, int count, Oid *relids)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt partition", ALLOCSET_DEFAULT_SIZES);
	List *made = NIL;

	for (int i = 0; i < count; i++)
	{
		MemoryContext previous;

		CHECK_FOR_INTERRUPTS();
		if (OidIsValid(relids[i]))
			continue;
		previous = MemoryContextSwitchTo(context);

		/* The first keeps its locks, and so those on whatever all of them refer to. */
		relids[i] =
			made == NIL ? make_one(common, values[i]) : make_one_with_few_locks(common, values[i]);
		(void) DeleteInheritsTuple(relids[i], common->parent, false, NULL);
		CacheInvalidateRelcacheByRelid(common->parent);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
		made = lappend_oid(made, relids[i]);
	}
	foreach_oid(relid, made)
		StoreSingleInheritance(relid, common->parent, 1);
	CacheInvalidateRelcacheByRelid(common->parent);
	CommandCounterIncrement();
	MemoryContextDelete(context);
}

/* Copy the values to memory that survives the error which is about to be raised. */
static void
keep_pending(const PartitionTemplate *common, const NullableDatum *values, int count)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt shortfall", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	PendingPartitions *pending_partitions = palloc(sizeof(PendingPartitions));
	int16 length;
	bool by_value;

	get_typlenbyval(common->type, &length, &by_value);
	*pending_partitions = (PendingPartitions){context, common->parent, role_current_settings(),
											  palloc(sizeof(NullableDatum) * count), count};
	for (int i = 0; i < count; i++)
	{
		pending_partitions->values[i] = values[i];
		if (!values[i].isnull)
			pending_partitions->values[i].value = datumCopy(values[i].value, by_value, length);
	}
	MemoryContextSwitchTo(previous);
	(void) partitions_take_pending();
	MemoryContextSetParent(context, TopMemoryContext);
	last_pending = pending_partitions;
}

/* Fills in the partitions that there are, and returns how many are missing. */
static int
find_all(Oid parent, const NullableDatum *values, int count, Oid *relids)
{
	Relation table = table_open(parent, NoLock);
	PartitionKey key = RelationGetPartitionKey(table);
	PartitionDesc partitions = RelationGetPartitionDesc(table, true);
	int missing = 0;

	for (int i = 0; i < count; i++)
	{
		int index = partition_find(key, partitions, values[i]);

		relids[i] = index < 0 ? InvalidOid : partitions->oids[index];
		missing += index < 0;
	}
	table_close(table, NoLock);
	return missing;
}

/* Refuse to make the missing partitions if the server's lock table could not hold their locks. */
static void
check_locks(const PartitionTemplate *common, const NullableDatum *values, int count, int missing)
{
	int64 needed = locks_expect_making(common->parent, (int64) missing * common->relations);

	if (needed > locks_available())
	{
		keep_pending(common, values, count);
		ereport(
			ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("cannot make %d partitions of %s in this transaction", missing,
				   relation_name(common->parent)),
			errdetail("That takes more lock slots than the server has.  A pipeline that runs in "
					  "the background makes them in several transactions."),
			locks_hint(needed));
	}
}

/*
 * Check that each value now leads to its partition.  The bounds went through text, and
 * make_missing() has skipped the server's check for overlaps.
 */
static void
check_bounds(const PartitionTemplate *common, const NullableDatum *values, int count,
			 const Oid *relids)
{
	Oid *found = palloc(sizeof(Oid) * count);

	(void) find_all(common->parent, values, count, found);
	if (memcmp(found, relids, sizeof(Oid) * count) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("could not make a partition of %s", relation_name(common->parent)),
				errdetail("A value of type %s does not read back from its text.",
						  format_type_be(common->type)),
				errhint("Partition it by a column of another type."));
}

/*
 * Find or make the partition for each of some distinct values.  The caller acts as the table's
 * owner, and must not have it open.
 */
void
partitions_make(Oid parent, const NullableDatum *values, int count, Oid *relids)
{
	PartitionTemplate common = lock_and_describe(parent);
	int missing = find_all(parent, values, count, relids);
	int level;

	if (missing == 0)
		return;
	check_locks(&common, values, count, missing);
	level = NewGUCNestLevel();
	guc_override("default_tablespace",
				 OidIsValid(common.tablespace) ? get_tablespace_name(common.tablespace) : "");
	make_missing(&common, values, count, relids);
	AtEOXact_GUC(false, level);
	check_bounds(&common, values, count, relids);
}

/*
 * If partitions_make() has failed for want of lock slots since the last call, what it was to make;
 * else NULL.  It moves to the current memory context.
 */
PendingPartitions *
partitions_take_pending(void)
{
	PendingPartitions *pending_partitions = last_pending;

	last_pending = NULL;
	if (pending_partitions != NULL)
		MemoryContextSetParent(pending_partitions->context, CurrentMemoryContext);
	return pending_partitions;
}

/*
 * Make as many of the partitions as half the lock table holds, and return whether more are left.
 * Call in a transaction that does nothing else.
 */
bool
partitions_make_some(PendingPartitions *pending_partitions)
{
	SavedRole saved;
	int count;

	LockRelationOid(pending_partitions->parent, AccessShareLock);
	if (partition_column(pending_partitions->parent) == NULL)
		return false;
	count = (int) Min(
		pending_partitions->count,
		locks_available() / 2 / lock_and_describe(pending_partitions->parent).relations + 1);
	role_enter(relation_owner(pending_partitions->parent), pending_partitions->settings, &saved);
	partitions_make(pending_partitions->parent, pending_partitions->values, count,
					palloc(sizeof(Oid) * count));
	role_leave(&saved);
	pending_partitions->values += count;
	pending_partitions->count -= count;
	return pending_partitions->count > 0;
}
