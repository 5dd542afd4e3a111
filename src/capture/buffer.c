/*
 * The changes that this transaction has yet to write to logs.
 *
 * Each source has a buffer, which becomes a batch when it is full, before commit or prepare, and
 * before a refresh.  A subtransaction saves the buffer's state when it first touches it, and an
 * abort puts that state back.  A flush inside a subtransaction is undone by its abort, so rows
 * from outside it are spilled until it commits.
 *
 * The buffers together keep to about work_mem, however many tables the transaction writes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/buffer.h"
#include "capture/limit.h"
#include "capture/spill.h"
#include "shmem/wake.h"
#include "util/compat.h"

#define BATCH_BYTES (256 * 1024)
#define BATCH_CHANGES 1000000

/* About what a batch takes besides its rows. */
#define BATCH_OVERHEAD 100

/* What initStringInfo() allocates. */
#define INITIAL_BYTES 1024

/* The buffers may always take this much, which is room for a few full batches. */
#define MIN_MEMORY (INT64CONST(2) * 1024 * 1024)

typedef struct BufferSize
{
	int rows;
	int bytes;
} BufferSize;

typedef struct BufferState
{
	BufferSize end;
	Spill *spill;		 /* has the rows, if the buffer's memory does not; we hold a reference */
	BufferSize spilled;	 /* all that the spill has, of which ours are the first */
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
static int64 memory_used = 0; /* by which they have grown */
static bool is_committing = false;

static void
set_end(LogBuffer *buffer, BufferSize end)
{
	buffer->state.end = end;
	buffer->rows.len = end.bytes;
	buffer->ops.len = end.rows;
	buffer->commands.len = end.rows * (int) sizeof(CommandId);
}

static int64
capacity(const LogBuffer *buffer)
{
	return (int64) buffer->rows.maxlen + buffer->ops.maxlen + buffer->commands.maxlen;
}

static void
make_room(LogBuffer *buffer, int rows, int bytes)
{
	int64 before = capacity(buffer);

	enlargeStringInfo(&buffer->rows, bytes);
	enlargeStringInfo(&buffer->ops, rows);
	enlargeStringInfo(&buffer->commands, rows * (int) sizeof(CommandId));
	memory_used += capacity(buffer) - before;
}

/*
 * Save the rows that a rollback to a savepoint would restore, before the buffer is emptied.
 *
 * The savepoints that have nothing spilled yet each own a prefix of the buffer, and the innermost
 * owns the longest.  So they can share one spill.
 */
static void
spill_for_savepoints(LogBuffer *buffer)
{
	Savepoint *innermost = buffer->savepoints == NIL ? NULL : llast(buffer->savepoints);
	BufferSize size;
	StringInfoData image;
	Spill *spill;

	if (innermost == NULL || innermost->state.spill != NULL || innermost->state.end.rows == 0)
		return;
	size = innermost->state.end;
	initStringInfo(&image);
	appendBinaryStringInfoNT(&image, buffer->rows.data, size.bytes);
	appendBinaryStringInfoNT(&image, buffer->ops.data, size.rows);
	appendBinaryStringInfoNT(&image, buffer->commands.data, size.rows * (int) sizeof(CommandId));
	spill = spill_create(image.data, image.len);
	for (int i = list_length(buffer->savepoints) - 1; i >= 0; i--)
	{
		BufferState *saved = &((Savepoint *) list_nth(buffer->savepoints, i))->state;

		if (saved->spill != NULL || saved->end.rows == 0)
			break;
		saved->spill = spill;
		saved->spilled = size;
		spill_retain(spill);
	}
	spill_release(spill);
}

/* Read back the spilled rows that an abort restored.  The abort could not risk an error. */
static void
unspill(LogBuffer *buffer)
{
	BufferState *state = &buffer->state;
	BufferSize end = state->end;
	BufferSize spilled = state->spilled;

	buffer->rows.len = buffer->ops.len = buffer->commands.len = 0;
	make_room(buffer, end.rows, end.bytes);
	spill_read(state->spill, buffer->rows.data, 0, end.bytes);
	spill_read(state->spill, buffer->ops.data, spilled.bytes, end.rows);
	spill_read(state->spill, buffer->commands.data, spilled.bytes + spilled.rows,
			   end.rows * (int) sizeof(CommandId));
	set_end(buffer, end);
	spill_release(state->spill);
	state->spill = NULL;
}

static inline int
saved_level(const LogBuffer *buffer)
{
	return buffer->savepoints == NIL ? 1 : ((Savepoint *) llast(buffer->savepoints))->level;
}

/* Make a savepoint if this subtransaction has none.  Call before changing or reading the buffer. */
static inline void
save_state(LogBuffer *buffer)
{
	int level = GetCurrentTransactionNestLevel();

	if (buffer->state.spill != NULL)
		unspill(buffer);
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

/* Write the buffer's contents to the log as one batch with these marks, and empty the buffer. */
static void
write_batch(LogBuffer *buffer, int marks)
{
	BufferState *state = &buffer->state;
	int rows = state->end.rows;
	int bytes = state->end.bytes;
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
	spill_for_savepoints(buffer);
	if (rows > 0)
	{
		batch.ops = PointerGetDatum(cstring_to_text_with_len(buffer->ops.data, rows));
		batch.rows = make_array(buffer->log.row_type, rows, buffer->rows.data, bytes);
		if (state->needs & NEED_CHANGES)
			batch.commands =
				make_array(INT4OID, rows, buffer->commands.data, rows * sizeof(CommandId));
	}
	wake_for_source(buffer->log.source_id);
	if (log_append(&buffer->log, &batch))
		buffer->check_limit |= limit_is_due(&batch);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);

	state->first_id = batch.first_id;
	state->counts = (ChangeCounts){0};
	state->changes = 0;
	set_end(buffer, (BufferSize){0, 0});
}

static void
flush(LogBuffer *buffer)
{
	if (buffer->state.changes > 0)
		write_batch(buffer, 0);
}

static void
shrink(StringInfo data)
{
	if (data->maxlen <= INITIAL_BYTES)
		return;
	data->data = repalloc(data->data, INITIAL_BYTES);
	data->maxlen = INITIAL_BYTES;
}

/* Write out every buffer, and give back the memory that they have grown into. */
static void
release_memory(void)
{
	foreach_ptr(LogBuffer, buffer, buffers)
	{
		flush(buffer);
		shrink(&buffer->rows);
		shrink(&buffer->ops);
		shrink(&buffer->commands);
	}
	memory_used = 0;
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

/* Begin a change.  Follow with buffer_add_row() for each needed row, and buffer_end_change(). */
LogBuffer *
buffer_begin_change(const Log *log, int needs)
{
	LogBuffer *buffer = buffer_for(log);

	save_state(buffer);

	/* All changes of one batch are logged for the same needs. */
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

	Assert(buffer->state.spill == NULL);
	if (size >= buffer->rows.maxlen - end.bytes ||
		buffer->commands.len + (int) sizeof(CommandId) >= buffer->commands.maxlen ||
		end.rows + 1 >= buffer->ops.maxlen)
		make_room(buffer, 1, size);
	memcpy(buffer->rows.data + end.bytes, DatumGetPointer(row), length);
	memset(buffer->rows.data + end.bytes + length, 0, size - length);
	buffer->ops.data[end.rows] = op;
	((CommandId *) buffer->commands.data)[end.rows] = command;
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
	state->changes++;
	if (state->changes >= BATCH_CHANGES || state->end.bytes >= BATCH_BYTES || is_committing)
		flush(buffer);
	if (memory_used > MIN_MEMORY && memory_used > work_mem * INT64CONST(1024))
		release_memory();
}

/* Keep CHANGES from netting this transaction's later changes with its earlier ones. */
void
buffer_end_netting(const Log *log)
{
	LogBuffer *buffer = buffer_for(log);

	save_state(buffer);
	flush(buffer);
	buffer->state.first_id = 0;
}

/* Log a mark, as a batch of its own.  Rows after a truncate count as part of its transaction. */
void
buffer_add_mark(const Log *log, int mark)
{
	buffer_end_netting(log);
	write_batch(buffer_for(log), mark);
	if (mark != MARK_TRUNCATED)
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
	spill_close();
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		before_commit();
	else
	{
		buffers = NIL;
		memory_used = 0;
		spill_forget();
		is_committing = false;
	}
}

/* On abort, restore each buffer's savepoint.  On commit, drop it or hand it to the parent. */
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
			spill_release(buffer->state.spill);
			buffer->state = savepoint->state;
			set_end(buffer, savepoint->state.end);
		}
		else if (outer_level < level - 1)
		{
			/* The parent had not touched the buffer, so this is its state too. */
			savepoint->level--;
			continue;
		}
		else
			spill_release(savepoint->state.spill);
		buffer->savepoints = list_delete_last(buffer->savepoints);
		pfree(savepoint);
	}
}

void
buffer_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
}
