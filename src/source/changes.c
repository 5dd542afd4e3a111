/*
 * The rows of CHANGES(t).
 *
 * The log does not hold changes in the order they were made, so we sort them.  Transactions go
 * by their last batch: one that changes a row has waited for the last one that did to commit.
 * Within a transaction, a table with a primary key is netted by key, which is right however
 * triggers and deferred constraints interleave its rows.  Without a key, command ids give the
 * order for each row.
 *
 * _changed_at rises from one transaction to the next, whatever the clock did and however late
 * one committed, so that it can serve as a sequence.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/member.h"
#include "source/changes.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/row.h"
#include "util/sorter.h"

#define OP_TRUNCATE 'T'

/* A sorted change has these columns after the table's. */
enum
{
	SORT_TRANSACTION,
	SORT_COMMAND,
	SORT_ARRIVAL,
	SORT_OP,
	SORT_AT,
	SORT_COLUMNS
};

/* A transaction that wrote more than one batch. */
typedef struct LongTransaction
{
	int64 first_id;
	int64 last_id;
	TimestampTz changed_at;
} LongTransaction;

typedef struct Loader
{
	Reader *reader;
	int width; /* of the table */
	Tuplestorestate *rows;
	TupleTableSlot *output;
	int64 transaction; /* of the last change given */

	HTAB *long_transactions;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	int64 arrivals;

	/* What one transaction did to one key, less the rows that came and went again. */
	MemoryContext context;
	SortSupport comparators;
	int comparator_count;
	RowKey *whole;
	List *unmatched;
} Loader;

TupleDesc
changes_desc(TupleDesc table_desc)
{
	TupleDesc desc = columns_extend(table_desc, CHANGE_COLUMNS);
	int first = table_desc->natts + 1;

	TupleDescInitEntry(desc, first + CHANGE_TYPE, "_change_type", TEXTOID, -1, 0);
	TupleDescInitEntry(desc, first + CHANGE_AT, "_changed_at", TIMESTAMPTZOID, -1, 0);
	TupleDescInitEntry(desc, first + CHANGE_ID, "_change_id", INT8OID, -1, 0);
	return desc;
}

static void
advance_time(Reader *reader, TimestampTz changed_at)
{
	reader->last_changed_at = Max(changed_at, reader->last_changed_at + 1);
}

static void
emit(Loader *loader, TupleTableSlot *row, const char *type)
{
	TupleTableSlot *output = loader->output;
	Datum *extra = output->tts_values + loader->width;

	row_store(output, row, loader->width);
	extra[CHANGE_TYPE] = CStringGetTextDatum(type);
	extra[CHANGE_AT] = TimestampTzGetDatum(loader->reader->last_changed_at);
	extra[CHANGE_ID] = Int64GetDatum(loader->reader->next_change_id++);
	memset(output->tts_isnull + loader->width, false, sizeof(bool) * CHANGE_COLUMNS);
	tuplestore_puttupleslot(loader->rows, output);
}

static void
emit_existing(TupleTableSlot *row, void *loader)
{
	emit(loader, row, "insert");
}

static void
load_existing(Loader *loader, Oid relid, TupleDesc desc)
{
	List *columns = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		columns = lappend(
			columns,
			pstrdup(column->attisdropped ? "NULL" : quote_identifier(NameStr(column->attname))));
	}
	advance_time(loader->reader, GetCurrentTimestamp());
	(void) query_run_sql(
		psprintf("SELECT %s FROM %s", strings_join(columns, ", "), relation_name(relid)), NULL,
		(RowSink){emit_existing, loader, true});
}

static int64
sorted_field(const Loader *loader, TupleTableSlot *change, int field)
{
	slot_getallattrs(change);
	return DatumGetInt64(change->tts_values[loader->width + field]);
}

static void
emit_sorted(Loader *loader, TupleTableSlot *change, const char *type)
{
	int64 transaction = sorted_field(loader, change, SORT_TRANSACTION);

	if (transaction != loader->transaction)
		advance_time(loader->reader, sorted_field(loader, change, SORT_AT));
	loader->transaction = transaction;
	emit(loader, change, type);
}

static HTAB *
find_long_transactions(const Cursor *cursor)
{
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = sizeof(LongTransaction),
					   .hcxt = CurrentMemoryContext};
	HTAB *transactions =
		hash_create("dlt transactions", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	Snapshot snapshot = snapshot_register_current();
	LogScan *scan = log_scan_begin(&cursor->log, cursor->backlog.ids, snapshot);
	const Batch *batch;

	while ((batch = log_scan_next(scan)) != NULL)
	{
		if (batch->first_id != batch->id)
			*(LongTransaction *) hash_search(transactions, &batch->first_id, HASH_ENTER, NULL) =
				(LongTransaction){batch->first_id, batch->id, batch->changed_at};
	}
	log_scan_end(scan);
	UnregisterSnapshot(snapshot);
	return transactions;
}

static void
sort_change(const Change *change, void *arg)
{
	Loader *loader = arg;
	const Batch *batch = change->batch;
	LongTransaction *whole =
		hash_search(loader->long_transactions, &batch->first_id, HASH_FIND, NULL);
	TupleTableSlot *input = loader->input;
	Datum *extra = input->tts_values + loader->width;

	if (change->row != NULL)
		row_store(input, change->row, loader->width);
	else if (batch->marks & (MARK_TRUNCATED | MARK_RESET))
		ExecStoreAllNullTuple(input);
	else
		return;
	extra[SORT_TRANSACTION] = Int64GetDatum(whole ? whole->last_id : batch->id);
	extra[SORT_COMMAND] = Int64GetDatum(change->command);
	extra[SORT_ARRIVAL] = Int64GetDatum(loader->arrivals++);
	extra[SORT_OP] = Int64GetDatum(change->row ? change->op : OP_TRUNCATE);
	extra[SORT_AT] = Int64GetDatum(whole ? whole->changed_at : batch->changed_at);
	memset(input->tts_isnull + loader->width, false, sizeof(bool) * SORT_COLUMNS);
	tuplesort_puttupleslot(loader->sort, input);
}

static bool
row_comes(const Loader *loader, TupleTableSlot *change)
{
	int64 op = sorted_field(loader, change, SORT_OP);

	return op == OP_INSERT || op == OP_UPDATE_NEW;
}

static void
emit_unmatched(Loader *loader, bool comes, const char *type)
{
	foreach_ptr(TupleTableSlot, change, loader->unmatched)
	{
		if (row_comes(loader, change) == comes)
			emit_sorted(loader, change, type);
	}
}

/* A key has more than a row each way only if it was not yet unique when they were logged. */
static void
end_key(Loader *loader)
{
	bool is_update =
		list_length(loader->unmatched) == 2 && row_comes(loader, linitial(loader->unmatched)) !=
												   row_comes(loader, lsecond(loader->unmatched));

	if (!is_update)
		emit_unmatched(loader, false, "delete");
	emit_unmatched(loader, true, is_update ? "update" : "insert");

	foreach_ptr(TupleTableSlot, change, loader->unmatched)
		ExecDropSingleTupleTableSlot(change);
	list_free(loader->unmatched);
	loader->unmatched = NIL;
}

static bool
same_key(const Loader *loader, TupleTableSlot *a, TupleTableSlot *b)
{
	slot_getallattrs(a);
	slot_getallattrs(b);
	for (int i = 0; i < loader->comparator_count; i++)
	{
		int column = loader->comparators[i].ssup_attno - 1;

		if (ApplySortComparator(a->tts_values[column], a->tts_isnull[column], b->tts_values[column],
								b->tts_isnull[column], &loader->comparators[i]) != 0)
			return false;
	}
	return true;
}

static void
net_by_key(Loader *loader, TupleTableSlot *change)
{
	MemoryContext previous;
	TupleTableSlot *copy;

	if (loader->unmatched != NIL && !same_key(loader, linitial(loader->unmatched), change))
		end_key(loader);
	foreach_ptr(TupleTableSlot, other, loader->unmatched)
	{
		if (row_comes(loader, other) != row_comes(loader, change) &&
			row_key_equal(loader->whole, other, change))
		{
			loader->unmatched = list_delete_ptr(loader->unmatched, other);
			ExecDropSingleTupleTableSlot(other);
			return;
		}
	}
	previous = MemoryContextSwitchTo(loader->context);
	copy = MakeSingleTupleTableSlot(change->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	loader->unmatched = lappend(loader->unmatched, ExecCopySlot(copy, change));
	MemoryContextSwitchTo(previous);
}

static void
take_sorted(TupleTableSlot *change, void *arg)
{
	Loader *loader = arg;
	int64 op = sorted_field(loader, change, SORT_OP);

	if (op == OP_TRUNCATE)
	{
		end_key(loader);
		emit_sorted(loader, change, "truncate");
	}
	else if (loader->comparators != NULL)
		net_by_key(loader, change);
	else if (op != OP_UPDATE_OLD)
		emit_sorted(loader, change,
					op == OP_INSERT		? "insert" :
					op == OP_UPDATE_NEW ? "update" :
										  "delete");
}

static void
load_backlog(Loader *loader, const Cursor *cursor, TupleDesc table_desc)
{
	TupleDesc desc = columns_extend(table_desc, SORT_COLUMNS);
	List *key = member_primary_key(cursor->relid);
	List *order = list_make1_int(loader->width + SORT_TRANSACTION);

	for (int i = 0; i < SORT_COLUMNS; i++)
		TupleDescInitEntry(desc, loader->width + i + 1, NULL, INT8OID, -1, 0);
	foreach_int(number, key)
		order = lappend_int(order, number - 1);
	if (key == NIL)
		order = lappend_int(order, loader->width + SORT_COMMAND);
	else
	{
		loader->comparators = sorter_comparators(desc, order);
		loader->comparator_count = list_length(order);
		loader->whole = row_key_create(desc, row_first_columns(loader->width), MATCH_IMAGE);
	}

	loader->context = CurrentMemoryContext;
	loader->long_transactions = find_long_transactions(cursor);
	loader->sort = sorter_begin(desc, lappend_int(order, loader->width + SORT_ARRIVAL));
	loader->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	cursor_read(cursor, sort_change, loader);
	sorter_finish(loader->sort, desc, (RowSink){take_sorted, loader});
	end_key(loader);
}

/* Put what is new to the cursor's reader, or the whole table if it has not started. */
void
changes_load(Cursor *cursor, TupleDesc table_desc, Tuplestorestate *rows)
{
	Loader loader = {.reader = cursor->reader, .width = table_desc->natts, .rows = rows};

	/* Following the clock keeps ids rising even for a flow that is dropped and defined again. */
	loader.reader->next_change_id = Max(loader.reader->next_change_id, GetCurrentTimestamp());
	loader.output = MakeSingleTupleTableSlot(changes_desc(table_desc), &TTSOpsVirtual);
	if (loader.reader->started)
		load_backlog(&loader, cursor, table_desc);
	else
		load_existing(&loader, cursor->relid, table_desc);
}
