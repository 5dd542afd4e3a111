/*
 * The rows of CHANGES(t).
 *
 * The log does not hold changes in the order they were made, so we sort them.  Transactions go
 * by their last batch: one that changes a row has waited for the last one that did to commit.
 * Within a transaction, a table with a primary key is netted by key, which is right however
 * triggers and deferred constraints interleave its rows.  Without a key, command ids give the
 * order for each row.
 *
 * Among the changes that are netted together, or that one command made, all departures come first,
 * then the updates, and then the inserts.  So no row arrives with a value, in any column, that
 * another is yet to give up.  For a caller that wants pairs, the old row of an update that changes
 * no column of a unique index is no such departure, and goes directly before its update.
 *
 * _changed_at rises from one transaction to the next, whatever the clock did and however late
 * one committed, so that it can serve as a sequence.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/member.h"
#include "catalog/row_key.h"
#include "source/changes.h"
#include "source/unique.h"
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
	SORT_IS_ROW, /* a truncate goes before the rows of its transaction */
	SORT_COMMAND,
	SORT_HASH,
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
	ChangeSink sink;
	void *arg;
	TupleTableSlot *output;
	Datum kind_names[CHANGE_KINDS];
	int64 transaction; /* of the last change given */

	HTAB *long_transactions;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	int64 arrival_count;
	bool nets_by_hash;

	/* The arrivals that wait for the departures of their transaction, or of their command. */
	Tuplestorestate *updates; /* some of them with their old rows */
	Tuplestorestate *inserts;
	TupleTableSlot *held;
	MemoryContext row_context;
	int64 held_transaction;
	int64 held_command;
	RowKey *unique;			 /* the columns of unique indexes; NULL unless updates are paired */
	TupleTableSlot *old_row; /* of the update that is next, if changes are not netted */

	/* What one transaction did to one key, less the rows that came and went again. */
	MemoryContext context;
	SortSupport comparators;
	int comparator_count;
	RowKey *whole;
	List *unmatched;
} Loader;

const char *const change_column_names[] = {
	[CHANGE_TYPE] = "_change_type", [CHANGE_AT] = "_changed_at", [CHANGE_ID] = "_change_id"};

const char *const change_kind_names[] = {[CHANGE_INSERT] = "insert",
										 [CHANGE_UPDATE] = "update",
										 [CHANGE_UPDATE_OLD] = "update_old",
										 [CHANGE_DELETE] = "delete",
										 [CHANGE_TRUNCATE] = "truncate"};

TupleDesc
changes_desc(TupleDesc table_desc)
{
	const Oid types[] =
		{[CHANGE_TYPE] = TEXTOID, [CHANGE_AT] = TIMESTAMPTZOID, [CHANGE_ID] = INT8OID};
	TupleDesc desc = columns_extend(table_desc, CHANGE_COLUMNS);

	for (int i = 0; i < CHANGE_COLUMNS; i++)
		TupleDescInitEntry(desc, table_desc->natts + i + 1, change_column_names[i], types[i], -1,
						   0);
	return desc;
}

/* What CHANGES calls a column of the table: its own _change_id is _source_change_id, and so on. */
char *
changes_column_name(Oid relid, const char *name)
{
	bool is_taken = false;

	for (int i = 0; i < CHANGE_COLUMNS; i++)
		is_taken |= strcmp(name, change_column_names[i]) == 0;
	while (is_taken)
	{
		name = psprintf("_source%s", name);
		is_taken = strlen(name) < NAMEDATALEN && get_attnum(relid, name) != InvalidAttrNumber;
	}
	return pnstrdup(name, NAMEDATALEN - 1);
}

static void
advance_time(Reader *reader, TimestampTz changed_at)
{
	reader->last_changed_at = Max(changed_at, reader->last_changed_at + 1);
}

static void
emit(Loader *loader, TupleTableSlot *row, ChangeKind kind)
{
	TupleTableSlot *output = loader->output;
	Datum *extra = output->tts_values + loader->width;

	row_store(output, row, loader->width);
	extra[CHANGE_TYPE] = loader->kind_names[kind];
	extra[CHANGE_AT] = TimestampTzGetDatum(loader->reader->last_changed_at);
	extra[CHANGE_ID] = Int64GetDatum(loader->reader->next_change_id++);
	memset(output->tts_isnull + loader->width, false, sizeof(bool) * CHANGE_COLUMNS);
	loader->sink(output, kind, loader->arg);
}

static void
emit_existing(TupleTableSlot *row, void *loader)
{
	emit(loader, row, CHANGE_INSERT);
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

static bool
is_new_row(const Loader *loader, TupleTableSlot *change)
{
	int64 op = sorted_field(loader, change, SORT_OP);

	return op == OP_INSERT || op == OP_UPDATE_NEW;
}

static void
emit_sorted(Loader *loader, TupleTableSlot *change, ChangeKind kind)
{
	int64 transaction = sorted_field(loader, change, SORT_TRANSACTION);

	if (transaction != loader->transaction)
		advance_time(loader->reader, sorted_field(loader, change, SORT_AT));
	loader->transaction = transaction;
	emit(loader, change, kind);
}

static void
emit_or_hold(Loader *loader, TupleTableSlot *change, ChangeKind kind)
{
	if (kind == CHANGE_INSERT)
		tuplestore_puttupleslot(loader->inserts, change);
	else
		emit_sorted(loader, change, kind);
}

static void
emit_or_hold_update(Loader *loader, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	if (loader->unique != NULL && row_key_equal(loader->unique, old_row, new_row))
		tuplestore_puttupleslot(loader->updates, old_row);
	else
		emit_sorted(loader, old_row, CHANGE_UPDATE_OLD);
	tuplestore_puttupleslot(loader->updates, new_row);
}

static void
emit_held(Loader *loader, Tuplestorestate *held, ChangeKind kind)
{
	if (tuplestore_tuple_count(held) == 0)
		return;
	while (tuplestore_gettupleslot(held, true, false, loader->held))
	{
		/* The slot frees a row that was read from disk, so that stays out of this context. */
		MemoryContext previous = MemoryContextSwitchTo(loader->row_context);

		CHECK_FOR_INTERRUPTS();
		emit_sorted(loader, loader->held,
					is_new_row(loader, loader->held) ? kind : CHANGE_UPDATE_OLD);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(loader->row_context);
	}
	tuplestore_clear(held);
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
	extra[SORT_IS_ROW] = Int64GetDatum(change->row != NULL);
	extra[SORT_COMMAND] = Int64GetDatum(change->command);
	extra[SORT_HASH] = UInt64GetDatum(
		loader->nets_by_hash ? row_key_hash(loader->whole, input->tts_values, input->tts_isnull) :
							   0);
	extra[SORT_ARRIVAL] = Int64GetDatum(loader->arrival_count++);
	extra[SORT_OP] = Int64GetDatum(change->row ? change->op : OP_TRUNCATE);
	extra[SORT_AT] = Int64GetDatum(whole ? whole->changed_at : batch->changed_at);
	memset(input->tts_isnull + loader->width, false, sizeof(bool) * SORT_COLUMNS);
	tuplesort_puttupleslot(loader->sort, input);
}

static void
emit_unmatched(Loader *loader, bool comes, ChangeKind kind)
{
	foreach_ptr(TupleTableSlot, change, loader->unmatched)
	{
		if (is_new_row(loader, change) == comes)
			emit_or_hold(loader, change, kind);
	}
}

/*
 * Emit the net changes of one key: an update if one row went and one came, else deletes and
 * inserts.  There are more only if the key was not yet unique when they were logged.
 */
static void
end_key(Loader *loader)
{
	bool is_update =
		list_length(loader->unmatched) == 2 && is_new_row(loader, linitial(loader->unmatched)) !=
												   is_new_row(loader, lsecond(loader->unmatched));

	if (!is_update)
	{
		emit_unmatched(loader, false, CHANGE_DELETE);
		emit_unmatched(loader, true, CHANGE_INSERT);
	}
	else if (is_new_row(loader, linitial(loader->unmatched)))
		emit_or_hold_update(loader, lsecond(loader->unmatched), linitial(loader->unmatched));
	else
		emit_or_hold_update(loader, linitial(loader->unmatched), lsecond(loader->unmatched));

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

/* Cancel a change against an opposite one with the same row, or else keep it for end_key(). */
static void
net_by_key(Loader *loader, TupleTableSlot *change)
{
	MemoryContext previous;
	TupleTableSlot *copy;

	if (loader->unmatched != NIL && !same_key(loader, linitial(loader->unmatched), change))
		end_key(loader);
	foreach_ptr(TupleTableSlot, other, loader->unmatched)
	{
		if (is_new_row(loader, other) != is_new_row(loader, change) &&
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

/* All departures of a transaction, or of a command, have been seen. */
static void
end_group(Loader *loader)
{
	end_key(loader);
	emit_held(loader, loader->updates, CHANGE_UPDATE);
	emit_held(loader, loader->inserts, CHANGE_INSERT);
}

static ChangeKind
kind_of_op(int64 op)
{
	switch (op)
	{
		case OP_INSERT:
			return CHANGE_INSERT;
		case OP_UPDATE_NEW:
			return CHANGE_UPDATE;
		case OP_UPDATE_OLD:
			return CHANGE_UPDATE_OLD;
		case OP_TRUNCATE:
			return CHANGE_TRUNCATE;
		default:
			return CHANGE_DELETE;
	}
}

/* What a transaction did before a truncate is logged as a transaction of its own. */
static void
take_sorted(TupleTableSlot *change, void *arg)
{
	Loader *loader = arg;
	ChangeKind kind = kind_of_op(sorted_field(loader, change, SORT_OP));
	bool is_netted = loader->comparators != NULL;
	int64 transaction = sorted_field(loader, change, SORT_TRANSACTION);
	int64 command = is_netted ? 0 : sorted_field(loader, change, SORT_COMMAND);

	if (transaction != loader->held_transaction || command != loader->held_command)
		end_group(loader);
	loader->held_transaction = transaction;
	loader->held_command = command;
	if (is_netted && kind != CHANGE_TRUNCATE)
		net_by_key(loader, change);
	else if (kind == CHANGE_UPDATE_OLD)
		ExecCopySlot(loader->old_row, change);
	else if (kind == CHANGE_UPDATE)
		emit_or_hold_update(loader, loader->old_row, change);
	else
		emit_or_hold(loader, change, kind);
}

/* The numbers of the primary key's columns, or of those that a target's had until a null came. */
static List *
netting_key(Oid relid)
{
	List *key = member_primary_key(relid);
	const Dataset *dataset = key == NIL ? dataset_by_relid(relid) : NULL;

	if (dataset == NULL || dataset->keys == NIL)
		return key;
	foreach_ptr(char, name, dataset_row_key(dataset))
		key = lappend_int(key, get_attnum(relid, name));
	return key;
}

/* The columns to sort by, but for the last.  This also decides how changes are netted. */
static List *
choose_order(Loader *loader, Oid relid, TupleDesc desc)
{
	List *key = netting_key(relid);
	List *order = list_make2_int(loader->width + SORT_TRANSACTION, loader->width + SORT_IS_ROW);

	/* A deferred constraint lets one command take a value that only a later one gives up. */
	loader->nets_by_hash = key == NIL && unique_is_deferrable(relid);
	if (key == NIL && !loader->nets_by_hash)
		return lappend_int(order, loader->width + SORT_COMMAND);

	if (loader->nets_by_hash)
		order = lappend_int(order, loader->width + SORT_HASH);
	foreach_int(number, key)
		order = lappend_int(order, number - 1);
	loader->comparators = sorter_comparators(desc, order);
	loader->comparator_count = list_length(order);
	loader->whole = row_key_create(desc, row_first_columns(loader->width), MATCH_IMAGE);
	return order;
}

static void
load_backlog(Loader *loader, const Cursor *cursor, TupleDesc table_desc, bool pairs_updates)
{
	TupleDesc desc = columns_extend(table_desc, SORT_COLUMNS);
	List *order;

	for (int i = 0; i < SORT_COLUMNS; i++)
		TupleDescInitEntry(desc, loader->width + i + 1, NULL, INT8OID, -1, 0);
	order = choose_order(loader, cursor->relid, desc);
	if (pairs_updates)
		loader->unique = row_key_create(desc, unique_columns(cursor->relid), MATCH_IMAGE);

	loader->context = CurrentMemoryContext;
	loader->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	loader->long_transactions = find_long_transactions(cursor);
	loader->sort = sorter_begin(desc, lappend_int(order, loader->width + SORT_ARRIVAL));
	loader->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	loader->held = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	loader->old_row = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	loader->updates = tuplestore_begin_heap(false, false, work_mem);
	loader->inserts = tuplestore_begin_heap(false, false, work_mem);
	cursor_read(cursor, sort_change, loader);
	sorter_finish(loader->sort, desc, (RowSink){take_sorted, loader});
	end_group(loader);
	tuplestore_end(loader->updates);
	tuplestore_end(loader->inserts);
	MemoryContextDelete(loader->row_context);
}

/*
 * Give the sink the cursor's backlog, with the old row of each update; or else all of the table's
 * rows, as one transaction of inserts.  The cursor's reader keeps count of what was given.
 */
void
changes_load(Cursor *cursor, bool whole_table, bool pairs_updates, ChangeSink sink, void *arg)
{
	TupleDesc table_desc = CreateTupleDescCopy(relation_columns(cursor->relid));
	Loader loader = {.reader = cursor->reader,
					 .width = table_desc->natts,
					 .sink = sink,
					 .arg = arg};

	/* Following the clock keeps ids rising even for a flow that is dropped and defined again. */
	loader.reader->next_change_id = Max(loader.reader->next_change_id, GetCurrentTimestamp());
	loader.output = MakeSingleTupleTableSlot(changes_desc(table_desc), &TTSOpsVirtual);
	for (int i = 0; i < CHANGE_KINDS; i++)
		loader.kind_names[i] = CStringGetTextDatum(change_kind_names[i]);
	if (whole_table)
		load_existing(&loader, cursor->relid, table_desc);
	else
		load_backlog(&loader, cursor, table_desc, pairs_updates);
}
