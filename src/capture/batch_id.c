/*
 * Taking a batch's id from its log's sequence.
 *
 * Every transaction that writes a source pays for this.  nextval() would change what the writer's
 * lastval() returns, and sequence_take() costs a heavyweight lock and a WAL record each time.  So
 * we advance the sequence's row under its buffer's lock, and like nextval() tell the WAL of some
 * ids ahead.  A crash or a failover can then skip ids, but never repeat one.
 *
 * The row's log_cnt says how many of those ids are left.  That count holds only while our record is
 * the page's last: CREATE DATABASE logs its copy of the page as it finds it, with no ids ahead.  So
 * the count is stored with the page's LSN added, and negated, which the server takes for none left.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "capture/batch_id.h"

#define IDS_PER_RECORD 32

static Form_pg_sequence_data
row_of_sequence(Page page)
{
	HeapTupleData tuple;

	tuple.t_data = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, FirstOffsetNumber));
	return (Form_pg_sequence_data) GETSTRUCT(&tuple);
}

/* How many more ids the WAL covers.  Recovery replays no record from before its checkpoint. */
static int64
ids_left(Page page)
{
	XLogRecPtr logged_at = PageGetLSN(page);

	if (logged_at <= GetRedoRecPtr())
		return 0;
	return Max(0, -row_of_sequence(page)->log_cnt - (int64) logged_at);
}

/* This needs no rights.  The caller goes on to write a row, so its commit flushes our WAL too. */
int64
batch_id_take(Oid sequence)
{
	Relation relation = relation_open(sequence, RowExclusiveLock);
	Buffer buffer = ReadBuffer(relation, 0);
	Page page = BufferGetPage(buffer);
	Form_pg_sequence_data row;
	int64 id;
	int64 left;

	Assert(relation->rd_rel->relkind == RELKIND_SEQUENCE);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	row = row_of_sequence(page);
	id = row->is_called ? row->last_value + 1 : row->last_value;

	/* The buffer is dirty first, so that a checkpoint which begins after ids_left() writes it. */
	START_CRIT_SECTION();
	MarkBufferDirty(buffer);
	row->is_called = true;
	left = ids_left(page);
	if (left == 0 && RelationNeedsWAL(relation))
	{
		left = IDS_PER_RECORD;
		row->last_value = id + left - 1;
		row->log_cnt = 0;
		(void) log_newpage_buffer(buffer, true);
	}
	row->log_cnt = left > 1 ? -((int64) PageGetLSN(page) + left - 1) : 0;
	row->last_value = id;
	END_CRIT_SECTION();

	UnlockReleaseBuffer(buffer);
	relation_close(relation, NoLock);
	return id;
}
