/*
 * Decoding a change event a second time, for what a replica needs to know beside its row.
 *
 * Call in a short-lived memory context.  A row lasts as long as that does, or until the next call.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/fmgrprotos.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "kafka/consumer.h"
#include "source/message/reread.h"
#include "util/desc.h"

/* A member of _headers that no message can have, since its value is an array. */
#define CHANGED_HEADER "dlt.changed"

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

/* False if the old row has no value, which may just not have been sent. */
static bool
has_changed(const TupleTableSlot *old, const TupleTableSlot *row, int i)
{
	Form_pg_attribute column = TupleDescAttr(old->tts_tupleDescriptor, i);

	return !old->tts_isnull[i] &&
		   (row->tts_isnull[i] || !datumIsEqual(old->tts_values[i], row->tts_values[i],
												column->attbyval, column->attlen));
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

	if (old == NULL)
		return NULL;
	for (int i = -1; (i = bms_next_member(key_columns, i)) >= 0;)
	{
		if (old->tts_isnull[i])
			return NULL;
		differs |= has_changed(old, row, i);
	}
	return differs ? old : NULL;
}

static JsonbValue
json_name(const char *name)
{
	return (JsonbValue){jbvString, .val.string = {(int) strlen(name), unconstify(char *, name)}};
}

/*
 * A table of messages does not know its readers' keys.  So for an update without a key, name the
 * columns that it has changed in the row's _headers.  Their old values may not be for all readers.
 */
void
rereader_mark_changes(Rereader *self, const Message *message, TupleTableSlot *row)
{
	TupleDesc desc = self->call->desc;
	int headers = column_index(desc, "_headers");
	JsonbValue name = json_name(CHANGED_HEADER);
	JsonbParseState *state = NULL;
	const TupleTableSlot *old;
	int width;

	if (row->tts_isnull[headers] || (old = decode(self, message, true)) == NULL)
		return;
	width = message_check_columns(desc, &self->call->message);
	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	(void) pushJsonbValue(&state, WJB_KEY, &name);
	(void) pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
	for (int i = 0; i < width; i++)
	{
		name = json_name(NameStr(TupleDescAttr(desc, i)->attname));
		if (has_changed(old, row, i))
			(void) pushJsonbValue(&state, WJB_ELEM, &name);
	}
	(void) pushJsonbValue(&state, WJB_END_ARRAY, NULL);
	row->tts_values[headers] = DirectFunctionCall2(
		jsonb_concat, row->tts_values[headers],
		JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL))));
}

/* Has rereader_mark_changes() named this column of the call in a value of _headers? */
bool
reread_is_marked_changed(Datum headers, const char *column)
{
	Jsonb *object = DatumGetJsonbP(headers);
	JsonbValue name = json_name(column);
	const JsonbValue *names;

	if (!JB_ROOT_IS_OBJECT(object))
		return false;
	names =
		getKeyJsonValueFromContainer(&object->root, CHANGED_HEADER, strlen(CHANGED_HEADER), NULL);
	return names != NULL && names->type == jbvBinary &&
		   findJsonbValueFromContainer(names->val.binary.data, JB_FARRAY, &name) != NULL;
}
