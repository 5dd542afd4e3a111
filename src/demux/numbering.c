/*
 * Giving entries their numbers, so that none is used twice even if the database goes back in time.
 *
 * After a failover or a restore, stores hold numbers of a history that this database never had.  A
 * server cannot always tell that from a restart: a base backup starts just as a crashed server
 * does.  So each run of a server begins an era of its own in each feed.  An era starts at the
 * clock, in microseconds, and then counts by ones, which is far slower than the clock.  Whatever a
 * lost history gave out thus lies in the gap before the next era, where replay.c recognizes it.
 *
 * The clock stays below 2^53, which JSON's readers can hold, until the year 2255.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/timestamp.h"

#include "demux/numbering.h"
#include "demux/table.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/sequence.h"

/* If the clock is behind the last seq, a lost history is taken to have used at most so many
 * numbers. */
#define BLIND_GAP INT64CONST(1000000000)

/* A replay has an entry for each route, too. */
#define ROOM_FOR_ROUTES 10000

/* Microseconds since 1970. */
int64
numbering_clock(void)
{
	return GetCurrentTimestamp() + ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY);
}

/* Did the era, which may be NULL, begin in this very table since the server was started? */
bool
numbering_is_current(const Dataset *dataset, const Era *era)
{
	return era != NULL && era->server_start == PgStartTime && era->database_oid == MyDatabaseId &&
		   era->table_oid == dataset->relid;
}

/* An upper bound on the table's entries, found from its size. */
static int64
most_entries(const Dataset *dataset)
{
	int64 blocks = 0;

	foreach_oid(leaf, feed_table_leaves(dataset->relid))
	{
		Relation table = table_open(leaf, AccessShareLock);

		blocks += RelationGetNumberOfBlocks(table);
		table_close(table, NoLock);
	}
	return blocks * MaxHeapTuplesPerPage;
}

/* A store must not see a number that a crash of this server could take back. */
static void
save_durably(const Era *era)
{
	era_save(era);
	ForceSyncCommit();
}

/* Return the dataset's era for this run of the server, beginning it if need be. */
static Era *
current_era(const Dataset *dataset)
{
	Era *era = era_find(dataset->id, PG_INT64_MAX, NULL);
	int64 start = numbering_clock();
	int64 reserved;

	if (numbering_is_current(dataset, era))
		return era;

	/* The clock's remainder keeps apart two copies that start from one backup. */
	if (era != NULL && start <= era->last_seq)
		start = era->last_seq + BLIND_GAP + (start % BLIND_GAP);

	/* So many numbers before the era are kept for replays. */
	reserved = most_entries(dataset) + ROOM_FOR_ROUTES;

	era = palloc(sizeof(Era));
	era->dataset_id = dataset->id;
	era->first_seq = sequence_take_from(internal_relation("feed_seq"), start, reserved) + reserved;
	era->last_seq = era->first_seq - 1;
	era->server_start = PgStartTime;
	era->database_oid = MyDatabaseId;
	era->table_oid = dataset->relid;
	save_durably(era);
	return era;
}

/* Begin an era if one is due.  The caller holds the dataset's lock. */
void
numbering_prepare(const Dataset *dataset)
{
	(void) current_era(dataset);
}

/* Reserve so many numbers, and return the first.  The caller holds the dataset's lock. */
int64
numbering_take(const Dataset *dataset, int64 count)
{
	Era *era = current_era(dataset);
	int64 first = sequence_take_from(internal_relation("feed_seq"), era->last_seq + 1, count);

	if (count > 0)
	{
		era->last_seq = first + count - 1;
		save_durably(era);
	}
	return first;
}

/* A number above all that a lost history can have given to the dataset's entries. */
int64
numbering_above_lost(const Dataset *dataset)
{
	const Era *era = era_find(dataset->id, PG_INT64_MAX, NULL);

	return numbering_is_current(dataset, era) ? era->first_seq - 1 : numbering_clock();
}
