/*
 * Decoding a change event a second time, for what a replica needs to know beside its row.
 *
 * Call in a short-lived memory context.  A row lasts as long as that does, or until the next call.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "kafka/tap.h"
#include "source/kafka/reread.h"

struct Rereader
{
	const KafkaCall *call;
	Registry *registry;

	/* Each is NULL until it is needed. */
	MessageDecoder *of_new_rows;
	MessageDecoder *of_old_rows;
};

/* The registry is that of the call, or NULL. */
Rereader *
rereader_create(const KafkaCall *call, Registry *registry)
{
	Rereader *self = palloc(sizeof(Rereader));

	*self = (Rereader){call, registry};
	return self;
}

static TupleTableSlot *
decode(Rereader *self, const Message *message, bool reads_old_row)
{
	MessageDecoder **decoder = reads_old_row ? &self->of_old_rows : &self->of_new_rows;
	TupleTableSlot *row;
	char *fault;

	if (*decoder == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));
		MessageOptions options = self->call->message;

		options.ignores_misfits = true;
		options.reads_old_rows = reads_old_row;
		*decoder = message_decoder_create(&options, self->call->desc, self->call->wanted,
										  self->registry ? registry_find : NULL, self->registry);
		MemoryContextSwitchTo(previous);
	}
	if (message->header_count == UNREADABLE_HEADERS ||
		message_decode(*decoder, message, &(LogPlace){0}, &row, &fault) != DECODED_ROW)
		return NULL;
	return row;
}

/* The row of a rejected message, with nulls for the values that do not fit; or NULL. */
TupleTableSlot *
rereader_salvage(Rereader *self, const Message *message)
{
	return decode(self, message, false);
}

/*
 * Debezium sends a change of key as a delete and a create only if the messages have a key.  For an
 * update without one, return a delete of the old row if that differs in these columns; else NULL.
 */
TupleTableSlot *
rereader_find_departure(Rereader *self, const Message *message, const TupleTableSlot *row,
						const Bitmapset *key_columns)
{
	TupleTableSlot *old = decode(self, message, true);
	bool differs = false;

	for (int i = -1; old != NULL && (i = bms_next_member(key_columns, i)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(self->call->desc, i);

		if (old->tts_isnull[i])
			return NULL;
		differs |= row->tts_isnull[i] || !datumIsEqual(old->tts_values[i], row->tts_values[i],
													   column->attbyval, column->attlen);
	}
	return differs ? old : NULL;
}
