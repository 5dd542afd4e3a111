/*
 * Writing a jsonb object as the key or value of a message.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "format/document/schemas.h"
#include "format/document/writer.h"

/* The objects to come are what to_jsonb() makes of rows that have these columns. */
PayloadWriter *
payload_writer_create(const MessageFormatRoutine *format, const char *record, TupleDesc columns,
					  bool is_key)
{
	PayloadWriter *self = palloc(sizeof(PayloadWriter));

	*self = (PayloadWriter){format, pstrdup(record), is_key};
	self->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dlt payload", ALLOCSET_DEFAULT_SIZES);
	if (format->needs_registry)
	{
		self->schema_name = format->name_schema(record, is_key);
		format->prepare_writer(self, columns);
	}
	return self;
}

/* Append the payload.  The id is the one that the registry gave the schema, if there is one. */
void
payload_write(PayloadWriter *self, int32 schema_id, Jsonb *object, StringInfo out)
{
	MemoryContext callers;

	if (!JB_ROOT_IS_OBJECT(object))
		elog(ERROR, "a payload must be made from an object");
	if (self->format->needs_registry)
	{
		uint32 number = pg_hton32(schema_id);

		appendStringInfoChar(out, ID_OF_NUMBER);
		appendBinaryStringInfo(out, (char *) &number, sizeof(number));
	}
	MemoryContextReset(self->scratch);
	callers = MemoryContextSwitchTo(self->scratch);
	self->format->write(self, object, out);
	MemoryContextSwitchTo(callers);
}
