/*
 * Showing a watch what messages have that their call's columns do not take.
 *
 * A field gets its type from the schema of its own message, which need not be the latest, or else
 * from its values.
 */
#include "postgres.h"

#include "format/message/columns.h"
#include "format/message/filler.h"
#include "format/message/shape.h"
#include "pipeline/gain.h"
#include "source/kafka/new_fields.h"
#include "util/compat.h"
#include "util/value.h"

/* If new columns are only to be told of, so many of a batch's messages that have any will do. */
#define MESSAGES_TO_TELL 1000

MessageWatch
message_watch_begin(const Dataset *dataset, const FlowPlan *plan, const KafkaCall *call,
					MessageDecoder *decoder)
{
	int width = message_check_columns(call->desc, &call->message);
	MessageWatch self = {
		watch_create(dataset, plan,
					 (WatchedCall){READ_KAFKA, call->server, call->desc, width,
								   call->message.reader != NULL ? 0 : width - call->added_count,
								   &call->message.text}),
		call, message_decoder_filler(decoder),
		call->message.is_debezium && dataset->kind == DATASET_KEYED};

	filler_list_strays(self.filler, self.watch != NULL);
	return self;
}

/* As text, the default that Debezium's schema tells for a column; or NULL.  Protobuf has none. */
static char *
find_default(const MessageWatch *self, const Stray *stray, TupleDesc desc, const char *reader)
{
	MessageOptions options = self->call->message;
	TupleTableSlot *row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	bool is_wanted = true;
	Filler *filler;

	if (stray->member->number != 0)
		return NULL;
	options.reader = reader;
	options.key_column = NULL;
	filler = filler_create(&options, NULL, row, 1, &is_wanted);
	filler_begin(filler);
	if (filler_put_defaults(filler, stray->record) != NULL || row->tts_isnull[0])
		return NULL;
	return value_to_text(row->tts_values[0], TupleDescAttr(desc, 0)->atttypid);
}

static void
see_member(const MessageWatch *self, const Stray *stray)
{
	TupleDesc desc = columns_of_value(VALUE_COLUMN, stray->member->type);
	const char *column =
		watch_see_type(self->watch, stray->name, stray->column, TupleDescAttr(desc, 0)->atttypid,
					   TupleDescAttr(desc, 0)->atttypmod);
	SchemaType record = *stray->record;
	char *reader;

	if (column == NULL || self->call->message.reader == NULL)
		return;
	record.members = list_make1(unconstify(SchemaField *, stray->member));
	reader =
		shape_write_reader(&record, list_make1(pstrdup(column)), self->call->message.is_debezium);
	if (strcmp(reader, NO_DEFAULTS) != 0)
		watch_describe(
			self->watch, column, reader,
			self->is_replica ?
				find_default(self, stray, columns_of_value(column, stray->member->type), reader) :
				NULL);
}

/* Call before a message is decoded, since a merge uses the decoder too. */
void
message_watch_forget(const MessageWatch *self)
{
	if (self->watch != NULL)
		(void) filler_take_strays(self->filler);
}

/*
 * See the message that has just been decoded.  Returns why it cannot be taken whole, or NULL.  Call
 * in the memory context that it was decoded in.
 */
char *
message_watch_see(MessageWatch *self)
{
	List *strays = self->watch != NULL ? filler_take_strays(self->filler) : NIL;
	int new_count = 0;

	if (strays == NIL)
		return NULL;
	foreach_ptr(Stray, stray, strays)
		new_count += stray->column < 0;
	if (!watch_has_room(self->watch, new_count))
		return psprintf("its new fields would give the table more than %d columns",
						MAX_GROWN_COLUMNS);
	foreach_ptr(Stray, stray, strays)
	{
		if (stray->member != NULL)
			see_member(self, stray);
		else
			watch_see_value(self->watch, stray->name, stray->column, &stray->value);
	}
	if (!watch_adds_columns(self->watch) && ++self->seen_count == MESSAGES_TO_TELL)
		filler_list_strays(self->filler, false);
	return NULL;
}
