/*
 * Sending entries as messages.
 *
 * An entry is encoded once, however many topics it goes to, unless each has schemas of its own.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "catalog/definition.h"
#include "catalog/flow.h"
#include "demux/sender.h"
#include "demux/table.h"
#include "format/message/payload.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/walk.h"

enum
{
	PART_KEY,
	PART_VALUE,
	PARTS
};

#define NO_SCHEMA (-1)

typedef struct RecordType
{
	const Flow *route;
	char *header;				   /* its name in UTF-8 */
	PayloadWriter *writers[PARTS]; /* NULL until it is first sent */
} RecordType;

struct Sender
{
	const Sink *sink;
	Client *client;
	MessageFormat format;
	MemoryContext context;
	int type_count;
	RecordType *types;
	int32 *schema_ids; /* for each part of each type, if all topics share them */

	/* The entry that is being sent, and the ids that it has been encoded with. */
	int type;
	Jsonb *parts[PARTS];
	StringInfoData bytes[PARTS];
	int32 encoded_with[PARTS];
	bool is_encoded;
	char seq[MAXINT8LEN + 1];
};

static int32 *
make_ids(const Sender *self)
{
	int32 *ids = MemoryContextAlloc(self->context, sizeof(int32) * PARTS * self->type_count);

	for (int i = 0; i < PARTS * self->type_count; i++)
		ids[i] = NO_SCHEMA;
	return ids;
}

/* routes lists the flows that fill the table of entries. */
Sender *
sender_create(const Sink *sink, Client *client, List *routes)
{
	Sender *self = palloc0(sizeof(Sender));

	self->sink = sink;
	self->client = client;
	self->format = strcmp(sink->format, "avro") == 0 ? MESSAGE_AVRO : MESSAGE_JSON;
	self->context = CurrentMemoryContext;
	self->types = palloc0(sizeof(RecordType) * list_length(routes));
	foreach_ptr(Flow, flow, routes)
	{
		if (flow->kind == FLOW_ROUTE)
			self->types[self->type_count++] =
				(RecordType){flow, pg_server_to_any(flow->name, (int) strlen(flow->name), PG_UTF8)};
	}
	if (strcmp(sink->subject_strategy, SUBJECT_BY_RECORD) == 0)
		self->schema_ids = make_ids(self);
	for (int i = 0; i < PARTS; i++)
		initStringInfo(&self->bytes[i]);
	return self;
}

static void
prepare_type(const Sender *self, RecordType *type)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	const Flow *route = type->route;
	TupleDesc columns = query_result_desc(definition_load(route->definition));
	TupleDesc keys = CreateTemplateTupleDesc(list_length(route->keys));

	foreach_ptr(char, name, route->keys)
		column_copy(keys, foreach_current_index(name), name,
					TupleDescAttr(columns, column_index(columns, name)));
	type->writers[PART_KEY] = payload_writer_create(self->format, route->name, keys, true);
	type->writers[PART_VALUE] = payload_writer_create(self->format, route->name, columns, false);
	MemoryContextSwitchTo(previous);
}

/* False if its route has been dropped.  The entry must last until the next is loaded. */
bool
sender_load(Sender *self, TupleTableSlot *entry)
{
	const char *record;

	slot_getallattrs(entry);
	record = TextDatumGetCString(entry->tts_values[ENTRY_RECORD]);
	for (self->type = 0; self->type < self->type_count; self->type++)
	{
		RecordType *type = &self->types[self->type];

		if (strcmp(type->route->name, record) != 0)
			continue;
		if (type->writers[PART_VALUE] == NULL)
			prepare_type(self, type);
		self->parts[PART_KEY] = DatumGetJsonbP(entry->tts_values[ENTRY_KEY]);
		self->parts[PART_VALUE] =
			entry->tts_isnull[ENTRY_VALUE] ? NULL : DatumGetJsonbP(entry->tts_values[ENTRY_VALUE]);
		(void) pg_lltoa(DatumGetInt64(entry->tts_values[ENTRY_SEQ]), self->seq);
		self->is_encoded = false;
		return true;
	}
	return false;
}

static int32
schema_id(const Sender *self, Destination *destination, int part)
{
	const PayloadWriter *writer = self->types[self->type].writers[part];
	const char *name = payload_schema_name(writer);
	int32 *id;

	if (self->schema_ids == NULL && destination->schema_ids == NULL)
		destination->schema_ids = make_ids(self);
	id = (self->schema_ids ? self->schema_ids : destination->schema_ids) + (self->type * PARTS) +
		 part;
	if (*id != NO_SCHEMA)
		return *id;
	if (strcmp(self->sink->subject_strategy, SUBJECT_BY_TOPIC) == 0)
		name = part == PART_KEY ? "key" : "value";
	return *id = registry_add(self->client->registry,
							  self->schema_ids ? name : psprintf("%s-%s", destination->topic, name),
							  payload_schema(writer));
}

static Slice
encode(Sender *self, Destination *destination, int part)
{
	StringInfo bytes = &self->bytes[part];
	int32 id;

	if (self->parts[part] == NULL)
		return (Slice){NULL};
	id = self->format == MESSAGE_AVRO ? schema_id(self, destination, part) : NO_SCHEMA;
	if (!self->is_encoded || id != self->encoded_with[part])
	{
		resetStringInfo(bytes);
		payload_write(self->types[self->type].writers[part], id, self->parts[part], bytes);
		self->encoded_with[part] = id;
	}
	return (Slice){bytes->data, bytes->len};
}

static void
name_entry(void *arg)
{
	const Sender *self = arg;

	errcontext("entry of record %s with key %s", self->types[self->type].route->name,
			   JsonbToCString(NULL, &self->parts[PART_KEY]->root, 0));
}

/* Send the entry that was loaded last.  Call in a short-lived memory context. */
void
sender_send(Sender *self, Destination *destination)
{
	ErrorContextCallback callback = {error_context_stack, name_entry, self};
	Outgoing message = {.record = self->types[self->type].header, .seq = self->seq};

	error_context_stack = &callback;
	message.key = encode(self, destination, PART_KEY);
	message.value = encode(self, destination, PART_VALUE);
	self->is_encoded = true;
	if (destination->handle == NULL)
		destination->handle = client_topic(self->client, destination->topic);
	producer_send(self->client, destination->handle, &message);
	error_context_stack = callback.previous;
}
