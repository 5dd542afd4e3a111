/*
 * The streams whose rows are Kafka's messages.
 */
#ifndef DLT_SOURCE_MESSAGE_STREAM_H
#define DLT_SOURCE_MESSAGE_STREAM_H

#include "executor/tuptable.h"

#include "source/message/call.h"
#include "source/trace.h"

/* Those of the columns that read_kafka adds which say what a message does to its row. */
typedef enum AddedColumn
{
	ADDED_KEY,
	ADDED_HEADERS,
	ADDED_OFFSET,
	ADDED_SEQ,
	ADDED_POSITION,
	ADDED_DELETED,
	ADDED_OP,
	ADDED_PARTITION,
	ADDED_SOURCE_TIMESTAMP,
	ADDED_UNCHANGED
} AddedColumn;

#define ADDED_COLUMNS (ADDED_UNCHANGED + 1)

/* A call of read_kafka, or a table that stores its rows.  Columns are counted from 0. */
typedef struct MessageStream
{
	Oid relid;	/* InvalidOid for a call */
	int number; /* of a call, among the query's calls of read_kafka */
	TupleDesc desc;
	List *traces;

	int columns[ADDED_COLUMNS]; /* -1 for each that it lacks */
	Bitmapset *added;			/* all of its columns that read_kafka adds */
	Bitmapset *addresses;		/* those that are alike in all the messages about one row */
	Bitmapset *kinds;			/* those that tell a delete from a row */

	/* Where the messages first came from. */
	const KafkaCall *call;
	int *origins; /* for each column, the one of the call that it is computed from; or -1 */
	int topic_count;
	List *lost_columns; /* names of added columns that a replica needs, and a table lacks */
	List *table_ids;	/* of the datasets that they have come through */
} MessageStream;

/* What a query makes of the stream's order. */
typedef enum MessageOrder
{
	ORDER_OTHER,
	ORDER_OFFSET,  /* _offset */
	ORDER_SEQ,	   /* _seq */
	ORDER_POSITION /* _source_position */
} MessageOrder;

extern List *messages_find(const Query *query, List *streams);
extern List *messages_of_query(const Query *query);
extern const MessageStream *messages_of_stream(List *messages, const Stream *stream);
extern Bitmapset *messages_wanted(const MessageStream *stream, bool is_keyed);
extern int messages_carry(Query *query, List *messages, AddedColumn column);

extern bool messages_have_deletes(const MessageStream *stream);
extern MessageOrder messages_own_order(const MessageStream *stream);
extern MessageOrder messages_order_of_output(List *messages, int output);
extern bool messages_add_output(List *messages, const TargetEntry *output);

/* The value of an added column in a row of the stream, or 0 for a null. */
static inline Datum
message_field(const MessageStream *stream, const TupleTableSlot *row, AddedColumn column)
{
	int position = stream->columns[column];

	return position < 0 || row->tts_isnull[position] ? (Datum) 0 : row->tts_values[position];
}

#endif
