/*
 * The changes that this transaction has yet to write to logs.
 *
 * Each source has a buffer, which becomes a batch when it is full, before commit or prepare, and
 * before a refresh.  A subtransaction saves the buffer's state when it first touches it, and an
 * abort puts that state back.  A flush inside a subtransaction is undone by its abort, so rows
 * from outside it stay in memory until it commits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/buffer.h"
#include "capture/limit.h"
#include "util/compat.h"
#include "util/wake.h"

#define BATCH_BYTES (256 * 1024)
#define BATCH_CHANGES 1000000

/* About what a batch takes besides its rows. */
#define BATCH_OVERHEAD 100

typedef struct BufferSize
{
	int rows;
	int bytes;
} BufferSize;

typedef struct BufferState
{
	BufferSize flushed; /* what lies before this is in the log */
	BufferSize end;
	ChangeCounts counts; /* not yet flushed */
	int changes;		 /* their sum */
	int needs;
	int64 first_id;
} BufferState;

typedef struct Savepoint
{
	int level;
	BufferState state;
} Savepoint;

struct LogBuffer
{
	Log log;
	StringInfoData rows; /* composite values, laid out as in an array */
	StringInfoData ops;
	StringInfoData commands;
	BufferState state;
	List *savepoints; /* innermost last */
	bool check_limit;
};

/* All of it lives in TopTransactionContext. */
static List *buffers = NIL;
static bool is_committing = false;

static void
set_end(LogBuffer *buffer, BufferSize end)
{
	buffer->state.end = end;
	buffer->rows.len = end.bytes;
	buffer->ops.len = end.rows;
	buffer->commands.len = end.rows * (int) sizeof(CommandId);
}

static void
cut(StringInfo data, size_t from, size_t to)
{
	memmove(data->data + from, data->data + to, data->len - to);
}

/* Forget the flushed rows that no abort can bring back. */
static void
compact(LogBuffer *buffer)
{
	BufferState *state = &buffer->state;
	BufferSize keep = {0, 0};
	BufferSize flushed = state->flushed;

	if (buffer->savepoints != NIL)
		keep = ((Savepoint *) llast(buffer->savepoints))->state.end;
	if (flushed.rows <= keep.rows)
		return;
	cut(&buffer->rows, keep.bytes, flushed.bytes);
	cut(&buffer->ops, keep.rows, flushed.rows);
	cut(&buffer->commands, keep.rows * sizeof(CommandId), flushed.rows * sizeof(CommandId));
	state->flushed = keep;
	set_end(buffer, (BufferSize){state->end.rows - (flushed.rows - keep.rows),
								 state->end.bytes - (flushed.bytes - keep.bytes)});
}

static inline int
saved_level(const LogBuffer *buffer)
{
	return buffer->savepoints == NIL ? 1 : ((Savepoint *) llast(buffer->savepoints))->level;
}

static inline void
save_state(LogBuffer *buffer)
{
	int level = GetCurrentTransactionNestLevel();

	if (saved_level(buffer) < level)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
		Savepoint *savepoint = palloc(sizeof(Savepoint));

		savepoint->level = level;
		savepoint->state = buffer->state;
		buffer->savepoints = lappend(buffer->savepoints, savepoint);
		MemoryContextSwitchTo(previous);
	}
}

static Datum
make_array(Oid element_type, int count, const char *data, size_t bytes)
{
	ArrayType *array = palloc(ARR_OVERHEAD_NONULLS(1) + bytes);

	SET_VARSIZE(array, ARR_OVERHEAD_NONULLS(1) + bytes);
	array->ndim = 1;
	array->dataoffset = 0;
	array->elemtype = element_type;
	ARR_DIMS(array)[0] = count;
	ARR_LBOUND(array)[0] = 1;
	memcpy(ARR_DATA_PTR(array), data, bytes);
	return PointerGetDatum(array);
}

static void
write_batch(LogBuffer *buffer, int marks)
{
	BufferState *state = &buffer->state;
	BufferSize from = state->flushed;
	int rows = state->end.rows - from.rows;
	int bytes = state->end.bytes - from.bytes;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Batch batch = {.first_id = state->first_id,
				   .changed_at = GetCurrentTimestamp(),
				   .marks = marks,
				   .needs = state->needs,
				   .counts = state->counts,
				   .bytes = bytes + BATCH_OVERHEAD};

	save_state(buffer);
	if (rows > 0)
	{
		batch.ops = PointerGetDatum(cstring_to_text_with_len(buffer->ops.data + from.rows, rows));
		batch.rows = make_array(buffer->log.row_type, rows, buffer->rows.data + from.bytes, bytes);
		if (state->needs & NEED_CHANGES)
			batch.commands =
				make_array(INT4OID, rows, buffer->commands.data + from.rows * sizeof(CommandId),
						   rows * sizeof(CommandId));
	}
	wake_for_source(buffer->log.source_id);
	if (log_append(&buffer->log, &batch))
		buffer->check_limit |= limit_is_due(&batch);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);

	state->first_id = batch.first_id;
	state->flushed = state->end;
	state->counts = (ChangeCounts){0};
	state->changes = 0;
	compact(buffer);
}

static void
flush(LogBuffer *buffer)
{
	if (buffer->state.changes > 0)
		write_batch(buffer, 0);
}

static LogBuffer *
buffer_for(const Log *log)
{
	MemoryContext previous;
	LogBuffer *created;

	foreach_ptr(LogBuffer, buffer, buffers)
	{
		if (buffer->log.table == log->table)
			return buffer;
	}
	previous = MemoryContextSwitchTo(TopTransactionContext);
	created = palloc0(sizeof(LogBuffer));
	created->log = *log;
	initStringInfo(&created->rows);
	initStringInfo(&created->ops);
	initStringInfo(&created->commands);
	buffers = lcons(created, buffers);
	MemoryContextSwitchTo(previous);
	return created;
}

/* A change is this call, buffer_add_row() for each row that is needed, and the end. */
LogBuffer *
buffer_begin_change(const Log *log, int needs)
{
	LogBuffer *buffer = buffer_for(log);

	save_state(buffer);
	if (buffer->state.needs != needs)
	{
		flush(buffer);
		buffer->state.needs = needs;
	}
	return buffer;
}

/* The row is a composite value of the log's row type, with nothing stored out of line. */
void
buffer_add_row(LogBuffer *buffer, char op, CommandId command, Datum row)
{
	Size length = VARSIZE(DatumGetPointer(row));
	int size = (int) Min(DOUBLEALIGN(length), MaxAllocSize);
	BufferSize end = buffer->state.end;

	enlargeStringInfo(&buffer->rows, size);
	memcpy(buffer->rows.data + end.bytes, DatumGetPointer(row), length);
	memset(buffer->rows.data + end.bytes + length, 0, size - length);
	appendStringInfoCharMacro(&buffer->ops, op);
	appendBinaryStringInfoNT(&buffer->commands, (char *) &command, sizeof(CommandId));
	set_end(buffer, (BufferSize){end.rows + 1, end.bytes + size});
}

void
buffer_end_change(LogBuffer *buffer, char op)
{
	BufferState *state = &buffer->state;

	state->counts.inserts += op == OP_INSERT;
	state->counts.updates += op == OP_UPDATE_NEW;
	state->counts.deletes += op == OP_DELETE;
	state->counts.purges += op == OP_PURGE;
	if (++state->changes >= BATCH_CHANGES ||
		state->end.bytes - state->flushed.bytes >= BATCH_BYTES || is_committing)
		flush(buffer);
}

/* Have CHANGES take what this transaction does next as if another one did it. */
void
buffer_end_netting(const Log *log)
{
	LogBuffer *buffer = buffer_for(log);

	save_state(buffer);
	flush(buffer);
	buffer->state.first_id = 0;
}

/* A mark is a batch of its own. */
void
buffer_add_mark(const Log *log, int mark)
{
	buffer_end_netting(log);
	write_batch(buffer_for(log), mark);
	buffer_end_netting(log);
}

void
buffer_flush_all(void)
{
	foreach_ptr(LogBuffer, buffer, buffers)
		flush(buffer);
}

static void
before_commit(void)
{
	/* Another library's callback may still write a source after ours has run. */
	is_committing = true;
	if (buffers == NIL)
		return;

	/* Writing a table that has TOAST takes a snapshot, though any will do. */
	PushActiveSnapshot(GetTransactionSnapshot());
	buffer_flush_all();
	foreach_ptr(LogBuffer, buffer, buffers)
	{
		if (buffer->check_limit)
			limit_check(buffer->log.source_id);
	}
	PopActiveSnapshot();
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		before_commit();
	else
	{
		buffers = NIL;
		is_committing = false;
	}
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	int level = GetCurrentTransactionNestLevel();

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach_ptr(LogBuffer, buffer, buffers)
	{
		Savepoint *savepoint;
		int outer_level = 1;

		if (saved_level(buffer) < level)
			continue;
		savepoint = llast(buffer->savepoints);
		if (list_length(buffer->savepoints) > 1)
			outer_level =
				((Savepoint *) list_nth(buffer->savepoints, list_length(buffer->savepoints) - 2))
					->level;

		if (event == SUBXACT_EVENT_ABORT_SUB)
		{
			buffer->state = savepoint->state;
			set_end(buffer, savepoint->state.end);
		}
		else if (outer_level < level - 1)
		{
			/* The parent had not touched the buffer, so this is its state too. */
			savepoint->level--;
			continue;
		}
		buffer->savepoints = list_delete_last(buffer->savepoints);
		pfree(savepoint);
		compact(buffer);
	}
}

void
buffer_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
}
