/*
 * Writing the rows of a target of apply_changes.
 *
 * Rows come in the order of their keys.  If anything but the key has to be unique, a value could
 * then be taken before its old holder gives it up.  So in such a table deletes go first, then
 * updates in the order of their events, and then inserts.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "cdc/store.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/sorter.h"

/* A row that waits has these columns after the table's. */
enum
{
	WAITING_IS_INSERT,
	WAITING_MOMENT,
	WAITING_TID,
	WAITING_COLUMNS
};

typedef struct DomainColumn
{
	int position;
	Oid type;
	void *cache;
} DomainColumn;

struct Store
{
	Writer *writer;
	int width;
	List *domains;			 /* events have the base types, so these are yet to be checked */
	Tuplesortstate *waiting; /* NULL if rows are written as they come */
	TupleTableSlot *waiting_row;
};

static void
begin_waiting(Store *store, const Layout *layout)
{
	TupleDesc desc = columns_extend(layout->table->desc, WAITING_COLUMNS);
	int first = store->width;

	TupleDescInitEntry(desc, first + WAITING_IS_INSERT + 1, NULL, BOOLOID, -1, 0);
	TupleDescCopyEntry(desc, first + WAITING_MOMENT + 1, layout->desc, layout->width + 1);
	TupleDescInitEntry(desc, first + WAITING_TID + 1, NULL, INT8OID, -1, 0);
	store->waiting =
		sorter_begin(desc, list_make2_int(first + WAITING_IS_INSERT, first + WAITING_MOMENT));
	store->waiting_row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
}

Store *
store_open(const Layout *layout, Tally *tally)
{
	Store *store = palloc0(sizeof(Store));
	const Target *table = layout->table;

	store->width = table->desc->natts;
	for (int i = 0; i < store->width; i++)
	{
		Oid type = TupleDescAttr(table->desc, i)->atttypid;

		if (get_typtype(type) == TYPTYPE_DOMAIN)
		{
			store->domains = lappend(store->domains, palloc(sizeof(DomainColumn)));
			*(DomainColumn *) llast(store->domains) = (DomainColumn){i, type};
		}
	}
	if (!target_updates_are_safe(table))
		begin_waiting(store, layout);
	store->writer = writer_open(table->relid, table->columns, tally);
	return store;
}

/* If so, a row is no witness of the event that made it. */
bool
store_may_alter_rows(const Store *store)
{
	return writer_may_alter_rows(store->writer);
}

static void
write_row(Store *store, ItemPointer tid, TupleTableSlot *row)
{
	if (tid_is_valid(tid))
		writer_update(store->writer, tid, row);
	else
		writer_insert(store->writer, row);
}

/*
 * Update a row, or insert one if the tid is NULL or not valid.  The moment is that of the event
 * which led to this.
 */
void
store_put(Store *store, ItemPointer tid, TupleTableSlot *row, Datum moment)
{
	Datum *extra;

	slot_getallattrs(row);
	foreach_ptr(DomainColumn, column, store->domains)
		domain_check(row->tts_values[column->position], row->tts_isnull[column->position],
					 column->type, &column->cache, GetMemoryChunkContext(store));
	if (store->waiting == NULL)
	{
		write_row(store, tid, row);
		return;
	}
	row_store(store->waiting_row, row, store->width);
	extra = store->waiting_row->tts_values + store->width;
	extra[WAITING_IS_INSERT] = BoolGetDatum(!tid_is_valid(tid));
	extra[WAITING_MOMENT] = moment;
	extra[WAITING_TID] = Int64GetDatum(tid_is_valid(tid) ? tid_to_int64(tid) : 0);
	memset(store->waiting_row->tts_isnull + store->width, false, sizeof(bool) * WAITING_COLUMNS);
	tuplesort_puttupleslot(store->waiting, store->waiting_row);
}

void
store_delete(Store *store, ItemPointer tid)
{
	writer_delete(store->writer, tid);
}

static void
write_waiting(TupleTableSlot *row, void *arg)
{
	Store *store = arg;
	ItemPointerData tid;

	slot_getallattrs(row);
	tid = tid_from_int64(DatumGetInt64(row->tts_values[store->width + WAITING_TID]));
	write_row(store, &tid, row);
}

void
store_close(Store *store)
{
	if (store->waiting != NULL)
		sorter_finish(store->waiting, store->waiting_row->tts_tupleDescriptor,
					  (RowSink){write_waiting, store});
	writer_close(store->writer);
}
