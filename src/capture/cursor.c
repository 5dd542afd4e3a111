/*
 * Reading a flow's backlogs in a refresh.
 *
 * The tables and their logs are read under one snapshot, so a table holds exactly the changes
 * that its reader has consumed plus those in the backlog.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "capture/buffer.h"
#include "capture/cursor.h"
#include "capture/narrow.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/row.h"
#include "util/value.h"

/* Room for a batch that is kept from one to the next: fresh pages cost as much as decoding. */
#define BATCH_MEMORY ((Size) 1024 * 1024)

/* The value of a column in the batches that were logged before it was added. */
typedef struct Fill
{
	int column;
	int64 last_batch;
	Datum value;
} Fill;

/* Turns the rows of a log back into rows of its table. */
typedef struct LogDecoder
{
	TupleTableSlot *logged;
	HeapTupleData tuple;	 /* which that slot shows */
	TupleTableSlot *updated; /* and the same for the new row of an update */
	HeapTupleData updated_tuple;
	bool reads_deltas;
	int attribute_limit; /* a log that has other readers may have more than this one needs */
	int column_count;	 /* that come from the log */
	int *columns;
	int *attributes; /* the log's for each of those */
	List *fills;	 /* of Fill */
	ExprState **generated;
	bool has_generated;
	ExprContext *context;
	TupleTableSlot *row;
} LogDecoder;

/*
 * Return a Cursor for each demand, with its backlog under the active snapshot.  The caller has
 * checked the flow's readers, and holds the refresh's locks.
 */
List *
cursors_open(int32 flow_id, List *demands)
{
	List *cursors = NIL;
	Snapshot snapshot;

	buffer_flush_all();
	snapshot = snapshot_register_current();
	foreach_ptr(Demand, demand, demands)
	{
		Cursor *cursor = palloc0(sizeof(Cursor));
		Source *source = source_by_relid(demand->relid);

		cursors = lappend(cursors, cursor);
		cursor->relid = demand->relid;
		cursor->is_pending = demand->is_pending;
		if (cursor->is_pending)
		{
			cursor->reader = palloc0(sizeof(Reader));
			continue;
		}
		cursor->reader = source ? reader_get(flow_id, source->id) : NULL;
		if (cursor->reader == NULL || !log_find(source->id, &cursor->log))
			elog(ERROR, "flow %d has no reader on %s", flow_id, relation_name(demand->relid));

		/* CHANGES compares whole rows, whichever columns it goes on to use. */
		cursor->columns = (demand->needs & NEED_CHANGES) ? source->columns : demand->columns;
		cursor->late_columns = source->late_columns;
		backlog_read(&cursor->log, cursor->reader, snapshot, &cursor->backlog);
	}
	UnregisterSnapshot(snapshot);
	return cursors;
}

/*
 * Shorten each long backlog to about most_bytes, and return whether anything was left for later.
 * Only a stream of inserts can be read in parts.  A first load, a view's delta and a transaction's
 * changes are right only as a whole.
 */
bool
cursors_limit(List *cursors, int64 most_bytes)
{
	Snapshot snapshot = snapshot_register_current();
	bool has_more = false;

	foreach_ptr(Cursor, cursor, cursors)
	{
		if (cursor->reader->needs != NEED_INSERTS || !cursor->reader->started ||
			cursor->backlog.marks != 0 || cursor->backlog.bytes <= most_bytes)
			continue;
		backlog_shorten(&cursor->log, snapshot, most_bytes, &cursor->backlog);
		has_more = true;
	}
	UnregisterSnapshot(snapshot);
	return has_more;
}

Cursor *
cursor_of(List *cursors, Oid relid)
{
	foreach_ptr(Cursor, cursor, cursors)
	{
		if (cursor->relid == relid)
			return cursor;
	}
	elog(ERROR, "no cursor on %s", relation_name(relid));
	return NULL;
}

/*
 * Does capture begin only after the refresh's snapshot?  Then a row committed between the two is
 * neither visible nor logged.
 *
 * That is so for a pending demand, and above READ COMMITTED for a reader that was added since the
 * snapshot.
 */
bool
cursor_is_newer_than_snapshot(const Cursor *cursor)
{
	Relation table;
	bool is_our_own;

	if (cursor->reader->started)
		return false;
	if (cursor->is_pending || cursor->reader->is_newer_than_snapshot)
		return true;

	/* If this transaction added the reader, it still holds the lock that it took to do so. */
	if (!IsolationUsesXactSnapshot() ||
		!CheckRelationOidLockedByMe(cursor->relid, ShareRowExclusiveLock, false))
		return false;

	/* Nobody else can have written a table that this transaction created. */
	table = table_open(cursor->relid, NoLock);
	is_our_own = table->rd_createSubid != InvalidSubTransactionId && !table->rd_rel->relhassubclass;
	table_close(table, NoLock);
	return !is_our_own;
}

/* Why a view or a route must read the table whole, as a phrase. */
char *
cursor_why_not_started(const Cursor *cursor)
{
	if (cursor->is_pending)
		return psprintf("capture of %s has yet to begin", relation_name(cursor->relid));
	return psprintf("capture of %s has only just begun", relation_name(cursor->relid));
}

/* Return why the next refresh must rebuild, as a phrase, if cursor_is_newer_than_snapshot(). */
char *
cursor_why_newer_than_snapshot(const Cursor *cursor)
{
	if (cursor->is_pending || cursor->reader->is_newer_than_snapshot)
		return psprintf("it was last built before capture of %s began",
						relation_name(cursor->relid));
	return pstrdup("it was built from a snapshot older than its definition");
}

/* Is a virtual column computed from demanded columns alone? */
static bool
can_compute(const Cursor *cursor, Node *expression)
{
	foreach_node(Var, var, pull_var_clause(expression, 0))
	{
		if (var->varattno <= 0 ||
			!strings_contain(cursor->columns, get_attname(cursor->relid, var->varattno, false)))
			return false;
	}
	return true;
}

/* Return a Fill for each demanded column with a default that some of the backlog lacks. */
static List *
prepare_fills(const Cursor *cursor, TupleDesc desc)
{
	List *fills = NIL;

	foreach_ptr(LateColumn, late, cursor->late_columns)
	{
		Fill *fill = palloc(sizeof(Fill));

		if (late->value == NULL || !strings_contain(cursor->columns, late->name) ||
			cursor->backlog.first_with_rows > late->last_batch)
			continue;
		fill->column = column_index(desc, late->name);
		fill->last_batch = late->last_batch;
		fill->value = value_from_text(late->value,
									  getBaseType(TupleDescAttr(desc, fill->column)->atttypid), -1);
		fills = lappend(fills, fill);
	}
	return fills;
}

/* Match the demanded columns to the log's attributes by name, and prepare the virtual ones. */
static void
decoder_init(LogDecoder *decoder, const Cursor *cursor)
{
	Relation table = table_open(cursor->relid, AccessShareLock);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(table));
	TupleDesc log_desc = lookup_rowtype_tupdesc_copy(cursor->log.row_type, -1);

	decoder->logged = MakeSingleTupleTableSlot(log_desc, &TTSOpsHeapTuple);
	decoder->updated = MakeSingleTupleTableSlot(log_desc, &TTSOpsHeapTuple);
	decoder->tuple = decoder->updated_tuple = (HeapTupleData){0};
	decoder->reads_deltas = (cursor->reader->needs & NEED_DELTAS) != 0;
	decoder->attribute_limit = 0;
	decoder->column_count = 0;
	decoder->columns = palloc(sizeof(int) * desc->natts);
	decoder->attributes = palloc(sizeof(int) * desc->natts);
	decoder->generated = palloc0(sizeof(ExprState *) * desc->natts);
	decoder->has_generated = false;
	decoder->fills = prepare_fills(cursor, desc);
	decoder->row = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	decoder->context = CreateStandaloneExprContext();
	decoder->context->ecxt_scantuple = decoder->row;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		const char *name = NameStr(column->attname);
		int attribute = column_index(log_desc, name);

		if (!column->attisdropped && column->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
		{
			Node *expression = build_generation_expression(table, i + 1);

			if (!can_compute(cursor, expression))
				continue;
			decoder->generated[i] = ExecInitExpr(expression_planner((Expr *) expression), NULL);
			decoder->has_generated = true;
		}
		else if (!column->attisdropped && strings_contain(cursor->columns, name))
		{
			if (attribute < 0 ||
				TupleDescAttr(log_desc, attribute)->atttypid != getBaseType(column->atttypid))
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("the change log of %s lacks column \"%s\"",
							   relation_name(cursor->relid), name),
						errhint("Refresh with full_refresh => true."));
			decoder->columns[decoder->column_count] = i;
			decoder->attributes[decoder->column_count++] = attribute;
			decoder->attribute_limit = Max(decoder->attribute_limit, attribute + 1);
		}
	}
	table_close(table, NoLock);
}

static void
deform(HeapTupleHeader header, HeapTuple tuple, TupleTableSlot *slot, int attribute_limit)
{
	tuple->t_len = HeapTupleHeaderGetDatumLength(header);
	tuple->t_data = header;
	slot_getsomeattrs(ExecStoreHeapTuple(tuple, slot, false), attribute_limit);
}

static inline char *
row_after(char *row)
{
	return row + DOUBLEALIGN(VARSIZE(row));
}

/* Does an update change any column that this reader needs?  Its new row follows old_row. */
static bool
update_affects_reader(LogDecoder *decoder, char *old_row)
{
	deform((HeapTupleHeader) old_row, &decoder->tuple, decoder->logged, decoder->attribute_limit);
	deform((HeapTupleHeader) row_after(old_row), &decoder->updated_tuple, decoder->updated,
		   decoder->attribute_limit);
	for (int i = 0; i < decoder->column_count; i++)
	{
		if (!narrow_is_same(decoder->logged, decoder->updated, decoder->attributes[i]))
			return true;
	}
	return false;
}

/*
 * Return how many rows to skip from this one on.  They were logged for other readers, and may lack
 * this one's columns.  An update has two rows.
 */
static int
rows_to_skip(LogDecoder *decoder, const Batch *batch, char op, char *row)
{
	if ((batch->needs & NEED_ONLY_AFFECTED) == 0)
		return 0;
	if (op == OP_UPDATE_OLD && !(decoder->reads_deltas && update_affects_reader(decoder, row)))
		return 2;
	return op == OP_DELETE && !decoder->reads_deltas ? 1 : 0;
}

static void
decode_row(LogDecoder *decoder, int64 batch_id, HeapTupleHeader header)
{
	TupleTableSlot *logged = decoder->logged;
	TupleTableSlot *row = decoder->row;
	int count = row->tts_tupleDescriptor->natts;

	deform(header, &decoder->tuple, logged, decoder->attribute_limit);
	for (int i = 0; i < decoder->column_count; i++)
	{
		row->tts_isnull[decoder->columns[i]] = logged->tts_isnull[decoder->attributes[i]];
		row->tts_values[decoder->columns[i]] = logged->tts_values[decoder->attributes[i]];
	}
	foreach_ptr(Fill, fill, decoder->fills)
	{
		if (batch_id > fill->last_batch)
			continue;
		row->tts_values[fill->column] = fill->value;
		row->tts_isnull[fill->column] = false;
	}
	if (!decoder->has_generated)
		return;
	for (int i = 0; i < count; i++)
	{
		if (decoder->generated[i] != NULL)
			row->tts_values[i] =
				ExecEvalExpr(decoder->generated[i], decoder->context, &row->tts_isnull[i]);
	}
}

static void
read_batch(LogDecoder *decoder, const Batch *batch, ChangeCallback callback, void *arg)
{
	MemoryContext row_context = decoder->context->ecxt_per_tuple_memory;
	text *ops = DatumGetTextPP(batch->ops);
	char *next = ARR_DATA_PTR(DatumGetArrayTypeP(batch->rows));
	CommandId *commands = NULL;
	Change change = {.batch = batch, .row = decoder->row};
	int skipping = 0;

	if (batch->commands != (Datum) 0)
		commands = (CommandId *) ARR_DATA_PTR(DatumGetArrayTypeP(batch->commands));
	for (size_t i = 0; i < VARSIZE_ANY_EXHDR(ops); i++)
	{
		char *row = next;
		MemoryContext previous;

		next = row_after(row);
		change.op = (char) (VARDATA_ANY(ops)[i] & ~OP_OF_CHILD);
		change.is_of_child = (VARDATA_ANY(ops)[i] & OP_OF_CHILD) != 0;
		if (skipping == 0)
			skipping = rows_to_skip(decoder, batch, change.op, row);
		if (skipping > 0)
		{
			skipping--;
			continue;
		}
		previous = MemoryContextSwitchTo(row_context);
		decode_row(decoder, batch->id, (HeapTupleHeader) row);
		change.command = commands ? commands[i] : FirstCommandId;
		callback(&change, arg);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
}

static void
read_backlog(const Cursor *cursor, ChangeCallback callback, void *arg)
{
	MemoryContext batch_context = GenerationContextCreate(
		CurrentMemoryContext, "dlt batch", cursor->backlog.bytes > BATCH_MEMORY ? BATCH_MEMORY : 0,
		ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE);
	Snapshot snapshot = snapshot_register_current();
	LogScan *scan = log_scan_begin(&cursor->log, cursor->backlog.ids, snapshot);
	const Batch *batch;
	LogDecoder decoder;

	decoder_init(&decoder, cursor);
	while ((batch = log_scan_next(scan)) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(batch_context);

		if (batch->marks != 0)
			callback(&(Change){.batch = batch}, arg);
		else if (batch->rows != (Datum) 0)
			read_batch(&decoder, batch, callback, arg);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(batch_context);
	}
	FreeExprContext(decoder.context, true);
	log_scan_end(scan);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(batch_context);
}

/* Pass on the backlog's rows and marks, in the order they were logged. */
void
cursor_read(const Cursor *cursor, ChangeCallback callback, void *arg)
{
	if (!cursor->is_pending)
		read_backlog(cursor, callback, arg);
}

/* The flow has done its work: store its new positions, and clean up behind them. */
void
cursors_advance(List *cursors)
{
	foreach_ptr(Cursor, cursor, cursors)
	{
		Reader *reader = cursor->reader;
		bool has_moved;

		if (cursor->is_pending)
			continue;
		has_moved = position_advance(&cursor->log, reader, &cursor->backlog) || !reader->started;
		if (!cursor->is_cut)
			position_check_snapshot(&cursor->log, reader, cursor->relid);

		/* The reader starts with the first snapshot that its log can take on from. */
		if (!has_moved || cursor_is_newer_than_snapshot(cursor))
			continue;
		reader->started = true;
		(void) position_clean_behind(&cursor->log, reader);
		reader_save(reader);
	}
}

/*
 * Like cursors_advance(), for a flow that had nothing to do.  Its backlogs may still hold marks.
 * Also, readers that were refreshed at the same time may each have left the last batch for the
 * other to delete.
 */
void
cursors_advance_idle(List *cursors)
{
	foreach_ptr(Cursor, cursor, cursors)
	{
		Reader *reader = cursor->reader;
		bool has_moved;

		if (cursor->backlog.ids != NIL)
		{
			cursors_advance(list_make1(cursor));
			continue;
		}
		if (!reader->started)
			continue;
		has_moved = position_advance(&cursor->log, reader, &cursor->backlog);
		if (position_last_batch_is_left(&cursor->log, reader))
			has_moved |= position_clean_behind(&cursor->log, reader);
		if (has_moved)
			reader_save(reader);
	}
}
