/*
 * Making rows of Kafka's messages.
 */
#ifndef DLT_MESSAGE_H
#define DLT_MESSAGE_H

#include "datatype/timestamp.h"
#include "executor/tuptable.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

#include "format/debezium/place.h"
#include "format/document/document.h"
#include "format/value/options.h"
#include "format/value/wire.h"

#define RECORD_HEADER "dlt.record"
#define SEQ_HEADER "dlt.seq"
#define RESET_HEADER "dlt.reset"

/* The one column for what has no fields. */
#define VALUE_COLUMN "value"

#define DELETED_COLUMN "_deleted"
#define UNCHANGED_COLUMN "_unchanged"

typedef struct Header
{
	const char *name;
	Slice value;
} Header;

typedef struct Message
{
	const char *topic;
	int32 partition;
	int64 offset;
	int64 timestamp; /* in milliseconds since 1970, or -1 */
	Slice key;
	Slice value;
	int header_count;
	Header *headers;
} Message;

/* How a string that no schema describes holds a decimal, or bytes. */
typedef enum WireEncoding
{
	WIRE_UNSTATED,
	WIRE_TEXT,
	WIRE_BASE64,
	WIRE_HEX
} WireEncoding;

typedef struct MessageOptions
{
	const MessageFormatRoutine *format;
	const MessageFormatRoutine *key_format; /* if NULL, each key is taken as it looks */
	const char *key_column;					/* that a key without fields fills, or NULL */
	bool is_debezium;
	bool is_flat; /* Debezium's rows come without their events, and so without positions */
	WireEncoding decimal_encoding;
	WireEncoding binary_encoding;
	const char *record;	  /* the one type to keep, or NULL */
	int64 timestamp_unit; /* how many to a second, where no schema says; or 0 */
	const char *reader;	  /* see shape.c; NULL if the user has declared the columns */
	FormatOptions text;	  /* for numbers and dates within strings */

	/* No option sets these, which are for a second reading of a change event. */
	bool ignores_misfits; /* a value that does not fit is null */
	bool reads_old_rows;  /* an update counts as a delete of its "before" */
} MessageOptions;

typedef enum Decoded
{
	DECODED_ROW,
	DECODED_OTHER, /* of a record type that is not wanted */
	DECODED_FAULT
} Decoded;

typedef struct MessageDecoder MessageDecoder;

extern Slice message_find_header(const Message *message, const char *name);

extern bool message_options_set(MessageOptions *options, const char *name, const char *value);
extern void message_options_check(const MessageOptions *options);
extern int message_key_column(const MessageOptions *options, TupleDesc desc, int width);
extern bool message_is_of_type(const MessageOptions *options, const char *schema_name);

extern TupleDesc message_add_columns(TupleDesc columns, const MessageOptions *options);
extern bool message_has_column(const char *name);
extern int message_check_columns(TupleDesc desc, const MessageOptions *options);

extern MessageDecoder *message_decoder_create(const MessageOptions *options, TupleDesc desc,
											  const Bitmapset *wanted, SchemaFinder finder,
											  void *arg);
extern struct Filler *message_decoder_filler(const MessageDecoder *self);
extern Decoded message_decode(MessageDecoder *self, const Message *message, LogPlace *place,
							  TupleTableSlot **row, char **fault);
extern bool message_key_fills(const MessageDecoder *self, int column);
extern bool message_open(MessageDecoder *self, const Message *message, Document *value,
						 Document *key);
extern Datum message_show(MessageDecoder *self, const Message *message);

#endif
