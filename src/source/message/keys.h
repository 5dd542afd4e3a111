/*
 * Reading the key of a message, given its row.
 */
#ifndef DLT_SOURCE_MESSAGE_KEYS_H
#define DLT_SOURCE_MESSAGE_KEYS_H

#include "catalog/quarantine.h"
#include "kafka/registry.h"
#include "source/message/stream.h"

typedef struct MessageKey
{
	Bitmapset *columns; /* of the stream, that its fields fill; NULL if it has no such field */
	bool is_of_record;	/* it names a record type, as those of a sink do */
} MessageKey;

typedef struct KeyReader KeyReader;

extern KeyReader *key_reader_create(const MessageStream *stream, Registry *registry);
extern MessageKey key_reader_describe(KeyReader *self, Datum key);
extern TupleTableSlot *key_reader_read_header(KeyReader *self, Datum headers, const char *name,
											  TupleTableSlot *row);
extern TupleTableSlot *key_reader_read_rejected(KeyReader *self, const Quarantined *entry);

#endif
