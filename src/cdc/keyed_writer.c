/*
 * Writing the rows of a target of apply_changes, and checking their domains.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "cdc/keyed_writer.h"
#include "util/compat.h"

typedef struct DomainColumn
{
	int position;
	Oid type;
	void *cache;
} DomainColumn;

struct KeyedWriter
{
	Writer *writer;
	List *domains; /* events have the base types, so these are yet to be checked */
};

KeyedWriter *
keyed_writer_open(const Layout *layout, Tally *tally)
{
	KeyedWriter *self = palloc0(sizeof(KeyedWriter));
	const Target *table = layout->table;

	for (int i = 0; i < table->desc->natts; i++)
	{
		Oid type = TupleDescAttr(table->desc, i)->atttypid;

		if (get_typtype(type) == TYPTYPE_DOMAIN)
		{
			self->domains = lappend(self->domains, palloc(sizeof(DomainColumn)));
			*(DomainColumn *) llast(self->domains) = (DomainColumn){i, type};
		}
	}
	self->writer = writer_open_target(table, tally);
	return self;
}

/* May a trigger change a row as it is written?  If so, rows do not imply their events. */
bool
keyed_writer_may_alter_rows(const KeyedWriter *self)
{
	return writer_may_alter_rows(self->writer);
}

/* Update a row, or insert one if the tid is NULL or not valid. */
void
keyed_writer_put(KeyedWriter *self, ItemPointer tid, TupleTableSlot *row)
{
	slot_getallattrs(row);
	foreach_ptr(DomainColumn, column, self->domains)
		domain_check(row->tts_values[column->position], row->tts_isnull[column->position],
					 column->type, &column->cache, GetMemoryChunkContext(self));
	if (tid_is_valid(tid))
		writer_update(self->writer, tid, row);
	else
		writer_insert(self->writer, row);
}

void
keyed_writer_delete(KeyedWriter *self, ItemPointer tid)
{
	writer_delete(self->writer, tid);
}

void
keyed_writer_close(KeyedWriter *self)
{
	writer_close(self->writer);
}
