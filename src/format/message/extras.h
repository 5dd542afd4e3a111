/*
 * The columns that a row of a message has after its own.
 */
#ifndef DLT_EXTRAS_H
#define DLT_EXTRAS_H

#include "format/debezium/event.h"
#include "format/message/message.h"

typedef enum Extra
{
	EXTRA_TOPIC,
	EXTRA_PARTITION,
	EXTRA_OFFSET,
	EXTRA_TIMESTAMP,
	EXTRA_KEY,
	EXTRA_HEADERS,
	EXTRA_RECORD,
	EXTRA_SEQ,
	EXTRA_DELETED,

	/* Only with Debezium's envelope. */
	EXTRA_OP,
	EXTRA_SOURCE_TIMESTAMP,
	EXTRA_SOURCE_POSITION,
	EXTRA_UNCHANGED,
	EXTRA_COUNT
} Extra;

/* Each array starts at the first of these columns. */
typedef struct Extras
{
	Datum *values;
	bool *nulls;
	const bool *is_wanted;
	int count;
	Datum no_headers; /* an empty object, which most messages share */
} Extras;

extern Extras extras_create(TupleTableSlot *row, const bool *is_wanted, int width);
extern const char *extras_put_message(const Extras *self, const Message *message,
									  const char *record, bool is_deleted);
extern void extras_put_event(const Extras *self, const ChangeEvent *event, List *unchanged);
extern Datum slice_to_bytea(Slice bytes);

#endif
