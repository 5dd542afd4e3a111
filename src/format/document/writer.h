/*
 * Writing a jsonb object as the key or value of a message.
 */
#ifndef DLT_FORMAT_DOCUMENT_WRITER_H
#define DLT_FORMAT_DOCUMENT_WRITER_H

#include "format/document/routine.h"

typedef struct PayloadWriter
{
	const MessageFormatRoutine *format;
	const char *record;
	bool is_key; /* a key starts with RECORD_FIELD, which holds the record's name */
	MemoryContext scratch;

	/* NULL unless the format needs a registry. */
	const char *schema_name;
	const char *schema; /* in the database's encoding */
	void *state;		/* the format's own */
} PayloadWriter;

extern PayloadWriter *payload_writer_create(const MessageFormatRoutine *format, const char *record,
											TupleDesc columns, bool is_key);
extern void payload_write(PayloadWriter *self, int32 schema_id, Jsonb *object, StringInfo out);

#endif
