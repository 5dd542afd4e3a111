/*
 * Appending rows to a table that has a partition for each value of a column.
 *
 * Rows are sorted by partition and then by arrival, so that each partition is opened once and
 * written in bulk, and one that gets no row is not even locked.  Nothing is made or written before
 * router_end(), and nothing is remembered after it.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "lib/rbtree.h"
#include "miscadmin.h"
#include "partitioning/partdesc.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/locks.h"
#include "util/relation.h"
#include "util/sorter.h"
#include "write/partition.h"
#include "write/router.h"

/* A row's sort key is its group, and below that its place in the order of arrival. */
#define ARRIVAL_BITS 40

/* With less memory than this, sorting a few hundred megabytes takes a second pass over them. */
#define LEAST_SORT_KB (16 * 1024)

/* Stop counting new values here, unless the server could take more. */
#define MANY_VALUES 100000

/* A value that has no partition yet. */
typedef struct NewValue
{
	RBTNode node;
	NullableDatum value;
	int number;
} NewValue;

/* The groups are the partitions that there were at the beginning, and then the new values. */
struct Router
{
	MemoryContext context;
	const Target *target;
	Tally *tally;
	int column; /* among the target's */

	Relation table; /* these four are valid until settle_partitions() */
	PartitionDirectory directory;
	PartitionDesc partitions;
	PartitionKey key;

	RBTree *new_values;
	int new_count;
	Bitmapset *touched; /* among the old partitions */

	TupleDesc desc; /* the sort key, first for quick access, and then the target's columns */
	TupleTableSlot *keyed;
	TupleTableSlot *row; /* without the key */
	Tuplesortstate *sort;
	int64 arrivals;

	Oid *relids; /* for each group */
	Writer *statement;
	Writer *writer;
	int group; /* which that writer is for */
};

static int
compare_values(const RBTNode *a, const RBTNode *b, void *arg)
{
	const Router *router = arg;
	NullableDatum left = ((const NewValue *) a)->value;
	NullableDatum right = ((const NewValue *) b)->value;

	if (left.isnull || right.isnull)
		return (int) left.isnull - (int) right.isnull;
	return DatumGetInt32(FunctionCall2Coll(router->key->partsupfunc, router->key->partcollation[0],
										   left.value, right.value));
}

static void
keep_first(RBTNode *existing, const RBTNode *added, void *arg)
{
}

static RBTNode *
allocate_value(void *router)
{
	return MemoryContextAlloc(((Router *) router)->context, sizeof(NewValue));
}

/* The target includes the partition column.  The caller acts as the table's owner. */
Router *
router_begin(const Target *target, Tally *tally)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt router", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Router *router = palloc(sizeof(Router));
	int width = target->desc->natts;

	*router = (Router){context, target, tally};
	router->table = table_open(target->relid, RowExclusiveLock);
	router->column = column_index(target->desc, partition_column(target->relid));
	router->directory = CreatePartitionDirectory(context, true);
	router->partitions = PartitionDirectoryLookup(router->directory, router->table);
	router->key = RelationGetPartitionKey(router->table);
	router->new_values =
		rbt_create(sizeof(NewValue), compare_values, keep_first, allocate_value, NULL, router);

	router->desc = CreateTemplateTupleDesc(1 + width);
	TupleDescInitEntry(router->desc, 1, NULL, INT8OID, -1, 0);
	for (int i = 1; i <= width; i++)
		TupleDescCopyEntry(router->desc, 1 + i, target->desc, i);
	router->keyed = MakeSingleTupleTableSlot(router->desc, &TTSOpsVirtual);
	router->row = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);
	router->sort =
		sorter_begin_sized(router->desc, list_make1_int(0), Max(work_mem, LEAST_SORT_KB));
	MemoryContextSwitchTo(previous);
	return router;
}

/* Return the number of a value that has no partition, giving it the next one if it is new. */
static int
number_new_value(Router *router, NullableDatum value)
{
	bool is_first;
	NewValue *found = (NewValue *) rbt_insert(
		router->new_values, &(NewValue){.value = value, .number = router->new_count}.node,
		&is_first);
	MemoryContext previous;

	if (!is_first)
		return found->number;
	if (++router->new_count > Max(MANY_VALUES, locks_available()))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("cannot make more than %d partitions of %s at once", found->number,
					   relation_name(router->target->relid)),
				errhint("Partition it by a column that has fewer values."));
	previous = MemoryContextSwitchTo(router->context);
	if (!value.isnull)
		found->value.value =
			datumCopy(value.value, router->key->parttypbyval[0], router->key->parttyplen[0]);
	MemoryContextSwitchTo(previous);
	return found->number;
}

static int
find_group(Router *router, NullableDatum value)
{
	int group;

	if (!value.isnull && router->key->parttyplen[0] == -1)
		value.value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value.value));
	group = partition_find(router->key, router->partitions, value);
	if (group < 0)
		return router->partitions->nparts + number_new_value(router, value);
	if (!bms_is_member(group, router->touched))
	{
		MemoryContext previous = MemoryContextSwitchTo(router->context);

		router->touched = bms_add_member(router->touched, group);
		MemoryContextSwitchTo(previous);
	}
	return group;
}

/* The row starts with the target's columns.  Call in a short-lived memory context. */
void
router_put(Router *router, TupleTableSlot *row)
{
	TupleTableSlot *keyed = router->keyed;
	int width = router->target->desc->natts;
	int64 group;

	slot_getsomeattrs(row, width);
	group = find_group(
		router, (NullableDatum){row->tts_values[router->column], row->tts_isnull[router->column]});
	ExecClearTuple(keyed);
	Assert(router->arrivals < (INT64CONST(1) << ARRIVAL_BITS));
	keyed->tts_values[0] = Int64GetDatum((group << ARRIVAL_BITS) | router->arrivals++);
	keyed->tts_isnull[0] = false;
	memcpy(keyed->tts_values + 1, row->tts_values, sizeof(Datum) * width);
	memcpy(keyed->tts_isnull + 1, row->tts_isnull, sizeof(bool) * width);
	tuplesort_puttupleslot(router->sort, ExecStoreVirtualTuple(keyed));
}

/*
 * Refuse to write more partitions than the lock table holds.  Each one stays locked until commit,
 * so making them in several transactions would not help.
 */
static void
check_locks(const Router *router)
{
	Oid relid = router->target->relid;
	int count = bms_num_members(router->touched) + router->new_count;

	locks_expect_writing(relid, count);
	if (count > locks_available())
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("cannot write %d partitions of %s in one transaction", count,
					   relation_name(relid)),
				errdetail("That takes more lock slots than the server has."),
				locks_hint((int64) count * 2));
}

/* Give each group its partition.  This closes the table, as ATTACH demands. */
static void
settle_partitions(Router *router)
{
	int old_count = router->partitions->nparts;
	NullableDatum *values = palloc(sizeof(NullableDatum) * router->new_count);
	RBTreeIterator iterator;
	const NewValue *next;

	router->relids = palloc(sizeof(Oid) * (old_count + router->new_count));
	for (int i = -1; (i = bms_next_member(router->touched, i)) >= 0;)
		router->relids[i] = router->partitions->oids[i];
	DestroyPartitionDirectory(router->directory);
	table_close(router->table, NoLock);

	rbt_begin_iterate(router->new_values, LeftRightWalk, &iterator);
	while ((next = (NewValue *) rbt_iterate(&iterator)) != NULL)
		values[next->number] = next->value;
	if (router->new_count > 0)
		partitions_make(router->target->relid, values, router->new_count,
						router->relids + old_count);
}

static void
turn_to_group(Router *router, int group)
{
	MemoryContext previous = MemoryContextSwitchTo(router->context);

	if (router->writer != NULL)
		writer_close(router->writer);
	router->writer = writer_open_partition(router->statement, router->relids[group], CMD_INSERT);
	router->group = group;
	MemoryContextSwitchTo(previous);
}

static void
write_row(TupleTableSlot *keyed, void *arg)
{
	Router *router = arg;
	TupleTableSlot *row = router->row;
	int width = router->target->desc->natts;
	int group;

	slot_getallattrs(keyed);
	group = (int) (DatumGetInt64(keyed->tts_values[0]) >> ARRIVAL_BITS);
	if (router->writer == NULL || group != router->group)
		turn_to_group(router, group);
	ExecClearTuple(row);
	memcpy(row->tts_values, keyed->tts_values + 1, sizeof(Datum) * width);
	memcpy(row->tts_isnull, keyed->tts_isnull + 1, sizeof(bool) * width);
	writer_insert(router->writer, ExecStoreVirtualTuple(row));
}

void
router_end(Router *router)
{
	MemoryContext previous = MemoryContextSwitchTo(router->context);

	check_locks(router);
	settle_partitions(router);
	router->statement = writer_open(router->target->relid, router->target->columns, router->tally);
	sorter_finish(router->sort, router->desc, (RowSink){write_row, router});
	if (router->writer != NULL)
		writer_close(router->writer);
	writer_close(router->statement);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(router->context);
}
