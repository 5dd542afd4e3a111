/*
 * Summing up weighted rows by group, within work_mem.
 *
 * The groups are in a hash table.  Once that fills work_mem, the rows of further groups are sorted
 * by their key's hash, and take the table's place afterwards, a table at a time.  Groups are handed
 * on only at the end, in the order of the hash, which is about that of a state table's index.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/delta/rowset.h"
#include "ivm/rules/group_table.h"
#include "ivm/step/choice.h"
#include "util/compat.h"
#include "write/net.h"

#define FIRST_BUCKETS 64

struct GroupTable
{
	const GroupRules *rules;
	const RowKey *key;
	MemoryContext context;

	/* The hash table, with linear probing.  It is in the groups' memory, and at most half full. */
	GroupChange **buckets;
	uint32 bucket_count;
	uint32 group_count;
	uint64 last_hash; /* of the sorted rows */
	Netter *overflow; /* the rows of groups that found no room, or NULL */

	GroupCallback callback;
	void *arg;
};

static int
compare_hashes(const void *a, const void *b)
{
	int64 first = (int64) (*(GroupChange *const *) a)->key_hash;
	int64 second = (int64) (*(GroupChange *const *) b)->key_hash;

	return (first > second) - (first < second);
}

static void
make_buckets(GroupTable *self, uint32 count)
{
	self->bucket_count = count;
	self->buckets = MemoryContextAllocExtended(self->rules->context, sizeof(GroupChange *) * count,
											   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

/* Hand on all groups of the hash table, and empty it. */
static void
hand_on_groups(GroupTable *self)
{
	MemoryContext row_context =
		AllocSetContextCreate(self->context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(row_context);
	uint32 count = 0;

	for (uint32 i = 0; i < self->bucket_count; i++)
	{
		if (self->buckets[i] != NULL)
			self->buckets[count++] = self->buckets[i];
	}

	/* The order of the hash is about that of the state's index. */
	qsort((void *) self->buckets, count, sizeof(GroupChange *), compare_hashes);
	for (uint32 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		self->callback(self->buckets[i], self->arg);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(row_context);

	MemoryContextReset(self->rules->context);
	make_buckets(self, FIRST_BUCKETS);
	self->group_count = 0;
}

/* The bucket of the group that has this key, or else the free one where it belongs. */
static GroupChange **
find_bucket(const GroupTable *self, uint64 key_hash, const Datum *key, const bool *nulls)
{
	for (uint32 i = mix_row_hash(key_hash);; i++)
	{
		GroupChange **bucket = &self->buckets[i & (self->bucket_count - 1)];

		if (*bucket == NULL ||
			((*bucket)->key_hash == key_hash &&
			 row_key_equal_values(self->key, (*bucket)->key, (*bucket)->key_nulls, key, nulls)))
			return bucket;
	}
}

static void
grow_table(GroupTable *self)
{
	GroupChange **old = self->buckets;
	uint32 old_count = self->bucket_count;

	make_buckets(self, 2 * old_count);
	for (uint32 i = 0; i < old_count; i++)
	{
		if (old[i] != NULL)
			*find_bucket(self, old[i]->key_hash, old[i]->key, old[i]->key_nulls) = old[i];
	}
	pfree((void *) old);
}

static bool
is_full(const GroupTable *self)
{
	return self->group_count > 0 && (self->group_count >= PG_INT32_MAX / 2 ||
									 choice(MemoryContextMemAllocated(self->rules->context, false) >
											work_mem * (Size) 1024));
}

/* Add a row to its group, which is made in the bucket if that is free. */
static void
add_row(GroupTable *self, GroupChange **bucket, uint64 key_hash, TupleTableSlot *row, int64 weight)
{
	GroupChange *group = *bucket;

	if (group == NULL)
	{
		group = *bucket = group_begin(self->rules, row);
		group->key_hash = key_hash;
		if (++self->group_count > self->bucket_count / 2)
			grow_table(self);
	}
	group_add(self->rules, group, row, weight);
}

/* The key is of the first columns of the step's input. */
GroupTable *
group_table_create(const GroupRules *rules, const RowKey *key)
{
	GroupTable *self = palloc(sizeof(GroupTable));

	*self = (GroupTable){rules, key, CurrentMemoryContext};
	make_buckets(self, FIRST_BUCKETS);
	return self;
}

/* Add a row of the step's input, whose columns have been fetched.  Call in a short-lived context.
 */
void
group_table_put(GroupTable *self, TupleTableSlot *row, int64 weight)
{
	uint64 key_hash = row_key_hash(self->key, row->tts_values, row->tts_isnull);
	GroupChange **bucket = find_bucket(self, key_hash, row->tts_values, row->tts_isnull);

	/* No group is made once one has been turned away, so that none has rows in both places. */
	if (*bucket == NULL && self->overflow == NULL && is_full(self))
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->overflow = net_begin(((Step *) linitial(self->rules->step->inputs))->desc, self->key);
		net_keep_order(self->overflow);
		MemoryContextSwitchTo(previous);
	}
	if (*bucket == NULL && self->overflow != NULL)
		net_put(self->overflow, row, weight);
	else
		add_row(self, bucket, key_hash, row, weight);
}

/* Take a row of the overflow.  Groups are handed on only between hashes, when each is complete. */
static void
take_sorted_row(const NetRow *net, void *arg)
{
	GroupTable *self = arg;
	TupleTableSlot *row = net->row;

	if (net->key_hash != self->last_hash && is_full(self))
		hand_on_groups(self);
	self->last_hash = net->key_hash;
	add_row(self, find_bucket(self, net->key_hash, row->tts_values, row->tts_isnull), net->key_hash,
			row, net->weight);
}

/* Pass each group to the callback, once. */
void
group_table_finish(GroupTable *self, GroupCallback callback, void *arg)
{
	self->callback = callback;
	self->arg = arg;
	hand_on_groups(self);
	if (self->overflow == NULL)
		return;
	net_finish(self->overflow, take_sorted_row, self);
	hand_on_groups(self);
}
