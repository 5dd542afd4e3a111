/*
 * Writing the rows of a target of apply_changes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "cdc/store.h"
#include "util/compat.h"

typedef struct DomainColumn
{
	int position;
	Oid type;
	void *cache;
} DomainColumn;

struct Store
{
	Writer *writer;
	List *domains; /* events have the base types, so these are yet to be checked */
};

Store *
store_open(const Layout *layout, Tally *tally)
{
	Store *store = palloc0(sizeof(Store));
	const Target *table = layout->table;

	for (int i = 0; i < table->desc->natts; i++)
	{
		Oid type = TupleDescAttr(table->desc, i)->atttypid;

		if (get_typtype(type) == TYPTYPE_DOMAIN)
		{
			store->domains = lappend(store->domains, palloc(sizeof(DomainColumn)));
			*(DomainColumn *) llast(store->domains) = (DomainColumn){i, type};
		}
	}
	store->writer = writer_open_target(table, tally);
	return store;
}

/* If so, a row is no witness of the event that made it. */
bool
store_may_alter_rows(const Store *store)
{
	return writer_may_alter_rows(store->writer);
}

/* Update a row, or insert one if the tid is NULL or not valid. */
void
store_put(Store *store, ItemPointer tid, TupleTableSlot *row)
{
	slot_getallattrs(row);
	foreach_ptr(DomainColumn, column, store->domains)
		domain_check(row->tts_values[column->position], row->tts_isnull[column->position],
					 column->type, &column->cache, GetMemoryChunkContext(store));
	if (tid_is_valid(tid))
		writer_update(store->writer, tid, row);
	else
		writer_insert(store->writer, row);
}

void
store_delete(Store *store, ItemPointer tid)
{
	writer_delete(store->writer, tid);
}

void
store_close(Store *store)
{
	writer_close(store->writer);
}
