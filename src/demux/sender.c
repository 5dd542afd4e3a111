/*
 * Sending entries as messages.
 *
 * An entry is encoded once, however many topics it goes to, unless each has schemas of its own.
 * One that cannot be encoded, or is too large, is held back from its topic.
 *
 * A store takes the message with the highest seq of each key.  So once a topic has had numbers that
 * are not the feed's, the sink keeps a floor above them.  An entry whose own seq is not above the
 * floor is sent under the next number, which raises the floor.  No key's numbers then ever fall.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "catalog/definition.h"
#include "catalog/record_key.h"
#include "demux/claim.h"
#include "demux/sender.h"
#include "demux/table.h"
#include "format/document/writer.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/walk.h"

enum
{
	PART_KEY,
	PART_VALUE,
	PARTS
};

#define NO_SCHEMA (-1)
#define REFUSED_SCHEMA (-2)

/* So much of a key is shown in an error. */
#define SHOWN_KEY_BYTES 200

typedef struct RecordType
{
	const RecordKey *key;
	const Flow *route;			   /* NULL if it has been dropped, which leaves only deletes */
	Slice header;				   /* its name in UTF-8 */
	PayloadWriter *writers[PARTS]; /* NULL until it is first sent */
	char *refusal;				   /* of one of its schemas, by the registry */
} RecordType;

struct Sender
{
	Publisher *publisher;
	Sink *sink;
	const MessageFormatRoutine *format;
	MemoryContext context;
	int type_count;
	RecordType *types;
	int32 *schema_ids;		 /* for each part of each type, if all topics share them */
	Slice writer_headers[2]; /* by whether the seq is raised; made when first needed */
	bool isolates_errors;	 /* each value is encoded in a subtransaction */

	/* The entry that is being sent, and the ids that it has been encoded with. */
	int type;
	int64 seq;
	bool is_reset;
	Jsonb *parts[PARTS];
	StringInfoData bytes[PARTS];
	int32 encoded_with[PARTS];
	bool is_encoded[PARTS];
	int part;		   /* that is being encoded, or PARTS */
	const char *fault; /* why it cannot be encoded, or NULL */

	/* The number that it is sent under, once that is chosen. */
	int number_length;
	char number[MAXINT8LEN + 1];
	bool is_raised;
};

typedef struct Registration
{
	Registry *registry;
	const char *subject;
	const PayloadWriter *writer;
	int32 id;
} Registration;

static int32 *
make_ids(const Sender *self)
{
	int32 *ids = MemoryContextAlloc(self->context, sizeof(int32) * PARTS * self->type_count);

	for (int i = 0; i < PARTS * self->type_count; i++)
		ids[i] = NO_SCHEMA;
	return ids;
}

static Slice
record_header(const char *record)
{
	const char *utf8 = pg_server_to_any(record, (int) strlen(record), PG_UTF8);

	return (Slice){utf8, (int) strlen(utf8)};
}

Sender *
sender_create(Publisher *publisher)
{
	Sender *self = palloc0(sizeof(Sender));
	List *keys = record_key_list(publisher->source->id);

	self->publisher = publisher;
	self->sink = publisher->sink;
	self->format = publisher->format;
	self->context = CurrentMemoryContext;
	self->types = palloc0(sizeof(RecordType) * list_length(keys));
	foreach_ptr(RecordKey, key, keys)
		self->types[self->type_count++] = (RecordType){
			key, flow_by_name(publisher->source->id, key->record), record_header(key->record)};
	if (strcmp(self->sink->subject_strategy, SUBJECT_BY_RECORD) == 0)
		self->schema_ids = make_ids(self);
	for (int i = 0; i < PARTS; i++)
		initStringInfo(&self->bytes[i]);
	self->part = PARTS;
	return self;
}

/*
 * From now on, encode each value in a subtransaction, and hold back an entry that fails.  At first
 * that is an error, since subtransactions are slow.
 *
 * Returns whether such an error has cut the last entry short, and then sets its seq, unless that is
 * NULL.
 */
bool
sender_isolate_errors(Sender *self, int64 *seq)
{
	bool was_encoding = self->part != PARTS;

	self->isolates_errors = true;
	self->part = PARTS;
	if (was_encoding && seq != NULL)
		*seq = self->seq;
	return was_encoding;
}

static void
prepare_type(const Sender *self, RecordType *type)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	const Flow *route = type->route;
	TupleDesc keys;

	if (route == NULL)
		keys = record_key_columns(type->key);
	else
	{
		TupleDesc columns = query_result_desc(definition_load(route->definition));

		keys = CreateTemplateTupleDesc(list_length(route->keys));
		foreach_ptr(char, name, route->keys)
			column_copy(keys, foreach_current_index(name), name,
						TupleDescAttr(columns, column_index(columns, name)));
		type->writers[PART_VALUE] =
			payload_writer_create(self->format, route->name, columns, false);
	}
	type->writers[PART_KEY] = payload_writer_create(self->format, type->key->record, keys, true);
	MemoryContextSwitchTo(previous);
}

/*
 * Make an entry the one to be sent.  It must last until the next is loaded.  Returns false for a
 * row of a route that has been dropped.
 */
bool
sender_load(Sender *self, TupleTableSlot *entry)
{
	bool is_delete;
	const char *record;
	RecordType *type;

	slot_getallattrs(entry);
	is_delete = entry->tts_isnull[ENTRY_VALUE];
	record = TextDatumGetCString(entry->tts_values[ENTRY_RECORD]);
	for (self->type = 0; self->type < self->type_count; self->type++)
	{
		if (strcmp(self->types[self->type].key->record, record) == 0)
			break;
	}
	type = &self->types[self->type];
	if (self->type == self->type_count || (type->route == NULL && !is_delete))
		return false;
	if (type->writers[PART_KEY] == NULL)
		prepare_type(self, type);

	self->seq = DatumGetInt64(entry->tts_values[ENTRY_SEQ]);
	self->parts[PART_KEY] = DatumGetJsonbP(entry->tts_values[ENTRY_KEY]);
	self->parts[PART_VALUE] = is_delete ? NULL : DatumGetJsonbP(entry->tts_values[ENTRY_VALUE]);
	if (!is_delete)
		slice_prefetch(
			(Slice){(char *) self->parts[PART_VALUE], (int) VARSIZE(self->parts[PART_VALUE])});
	self->is_encoded[PART_KEY] = self->is_encoded[PART_VALUE] = false;
	self->fault = NULL;
	self->number_length = 0;
	return true;
}

/* The route of the loaded entry, or NULL if that has been dropped. */
const Flow *
sender_route(const Sender *self)
{
	return self->types[self->type].route;
}

/*
 * Do the route's rows now go to a store's other topic, its own or the shared one?  Then a delete in
 * this topic must keep a lower number than the same key has in that one.  route may be NULL.
 */
bool
route_goes_elsewhere(const Flow *route, const Sink *sink, const Destination *destination)
{
	return route != NULL && sink->copies > 0 &&
		   (route->store_column == NULL) != (destination->store == NULL);
}

static char *
error_text(const ErrorData *error)
{
	return error->detail ? psprintf("%s: %s", error->message, error->detail) : error->message;
}

static void
register_schema(void *arg)
{
	Registration *request = arg;

	request->id = registry_add(request->registry, request->subject,
							   request->writer->format->schema_type, request->writer->schema);
}

/*
 * Return the id of the schema for a part of the loaded entry, registering it at first; or
 * REFUSED_SCHEMA.
 */
static int32
schema_id(const Sender *self, Destination *destination, int part)
{
	RecordType *type = &self->types[self->type];
	const char *name = type->writers[part]->schema_name;
	Registration request = {self->publisher->producer.client->registry};
	ErrorData *error;
	int32 *id;

	if (self->schema_ids == NULL && destination->schema_ids == NULL)
		destination->schema_ids = make_ids(self);
	id = (self->schema_ids ? self->schema_ids : destination->schema_ids) + (self->type * PARTS) +
		 part;
	if (*id != NO_SCHEMA)
		return *id;
	if (strcmp(self->sink->subject_strategy, SUBJECT_BY_TOPIC) == 0)
		name = part == PART_KEY ? "key" : "value";
	request.subject = self->schema_ids ? name : psprintf("%s-%s", destination->remote.topic, name);
	request.writer = type->writers[part];
	if ((error = attempt_anything(register_schema, &request)) == NULL)
		return *id = request.id;
	if (error->sqlerrcode != ERRCODE_INVALID_OBJECT_DEFINITION)
		ReThrowError(error);
	type->refusal = MemoryContextStrdup(self->context, error_text(error));
	return *id = REFUSED_SCHEMA;
}

static void
write_part(void *arg)
{
	Sender *self = arg;
	int part = self->part;

	resetStringInfo(&self->bytes[part]);
	payload_write(self->types[self->type].writers[part], self->encoded_with[part],
				  self->parts[part], &self->bytes[part]);
}

/*
 * Encode a part of the loaded entry, unless that has been done with this id.  The result means
 * nothing if this sets self->fault.
 */
static Slice
encode(Sender *self, int part, int32 id)
{
	if (self->fault == NULL && (!self->is_encoded[part] || id != self->encoded_with[part]))
	{
		const ErrorData *error = NULL;

		self->encoded_with[part] = id;
		self->part = part;
		if (self->isolates_errors)
			error = attempt(write_part, self);
		else
			write_part(self);
		self->part = PARTS;
		self->is_encoded[part] = error == NULL;
		if (error != NULL)
			self->fault = error_text(error);
	}
	return (Slice){self->bytes[part].data, self->bytes[part].len};
}

/* The loaded entry's key, with any schema's id left at 0.  Empty if it cannot be encoded. */
Slice
sender_key(Sender *self)
{
	Slice key = encode(self, PART_KEY, 0);

	return self->fault == NULL ? key : (Slice){"", 0};
}

/* Returns why the entry cannot be encoded for this topic, or NULL. */
static const char *
encode_message(Sender *self, Destination *destination, Outgoing *message)
{
	Slice *slices[PARTS] = {&message->key, &message->value};

	for (int part = 0; part < PARTS && self->parts[part] != NULL; part++)
	{
		int32 id = self->format->needs_registry ? schema_id(self, destination, part) : NO_SCHEMA;

		if (id == REFUSED_SCHEMA)
			return self->types[self->type].refusal;
		*slices[part] = encode(self, part, id);
	}
	return self->fault;
}

static void
set_number(Sender *self, bool is_raised)
{
	self->is_raised = is_raised;
	self->number_length = pg_lltoa(is_raised ? ++self->sink->seq_floor : self->seq, self->number);
}

/* Have the loaded entry sent under its own seq, even if that is not above the floor. */
void
sender_keep_seq(Sender *self)
{
	set_number(self, false);
}

/* Add the headers and queue the message.  Returns false if it is too large. */
static bool
send_message(Sender *self, Destination *destination, Outgoing *message)
{
	Slice *writer = &self->writer_headers[self->is_raised];
	Tally *tally = self->publisher->tally;

	if (writer->data == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		*writer = claim_header(self->sink, self->is_raised);
		MemoryContextSwitchTo(previous);
	}
	message->seq = (Slice){self->number, self->number_length};
	message->writer = *writer;
	if (!producer_send(&self->publisher->producer, &destination->remote, message))
		return false;
	if (message->value.data == NULL)
		tally->deleted++;
	else
		tally->inserted++;
	return true;
}

static void
hold(const Sender *self, Destination *destination, const char *why)
{
	if (destination->why_held == NULL)
	{
		char *key = JsonbToCString(NULL, &self->parts[PART_KEY]->root, 0);

		why = psprintf("the row of record %s with key %.*s is held back from topic \"%s\": %s",
					   self->types[self->type].key->record,
					   pg_mbcliplen(key, (int) strlen(key), SHOWN_KEY_BYTES), key,
					   destination->remote.topic, why);
	}
	destination_hold(self->publisher->destinations, destination, self->seq, why);
}

/* Send the loaded entry, or hold it back.  Call in a short-lived memory context. */
void
sender_send(Sender *self, Destination *destination)
{
	Outgoing message = {.record = self->types[self->type].header, .is_reset = self->is_reset};
	const char *fault = encode_message(self, destination, &message);

	if (fault != NULL)
	{
		hold(self, destination, fault);
		return;
	}
	if (self->number_length == 0)
		set_number(self, self->seq <= self->sink->seq_floor);
	if (!send_message(self, destination, &message))
		hold(self, destination,
			 psprintf("its %d bytes are too many; shorten it, or raise message.max.bytes on the"
					  " server and max.message.bytes on the topic",
					  message.key.length + message.value.length));
}

/* Send the loaded entry, which feed_entry_make_reset() has made, under the topic's reset_seq. */
void
sender_send_reset(Sender *self, Destination *destination)
{
	self->seq = destination->reset_seq;
	self->is_reset = true;
	sender_keep_seq(self);
	sender_send(self, destination);
	self->is_reset = false;
}

/* Delete a key that has no entry, as it is in the topic.  This unloads any entry. */
void
sender_send_tombstone(Sender *self, Destination *destination, const char *record, Slice key)
{
	Outgoing message = {.key = key, .record = record_header(record)};

	set_number(self, true);
	if (!send_message(self, destination, &message))
		destination->remote.refusal = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
}
