/*
 * Finding a message's record type, and whether it is the one that the option record asks for.
 *
 * A name that a sink wrote, in a header or a key, is exact and final.  Otherwise a record may go by
 * several names, and the message is of another type only if none of them matches.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/string.h"

#include "format/debezium/envelope.h"
#include "format/message/recordtype.h"
#include "format/value/json.h"
#include "format/value/utf8.h"

static void
set_exact_name(RecordType *self, const char *name)
{
	self->name = name;
	self->is_other = self->options->record != NULL && strcmp(name, self->options->record) != 0;
}

/* Start on a message, with its header.  Returns NULL, or a phrase that says what is wrong. */
const char *
record_type_begin(RecordType *self, const Message *message)
{
	Slice name = message_find_header(message, RECORD_HEADER);
	const char *fault;

	self->name = NULL;
	self->is_other = false;
	if (name.data == NULL || !self->is_wanted)
		return NULL;
	if ((fault = utf8_to_server(&name.data, &name.length)) != NULL)
		return psprintf("header " RECORD_HEADER " %s", fault);
	set_exact_name(self, pnstrdup(name.data, name.length));
	return NULL;
}

/* Take the name of a schema or a table, unless it is NULL or an earlier name has matched. */
void
record_type_try(RecordType *self, const char *schema_name)
{
	if (schema_name == NULL || (self->name != NULL && !self->is_other))
		return;
	self->name = schema_name;
	self->is_other =
		self->options->record != NULL && !message_is_of_type(self->options, schema_name);
}

static const char *
without_key_suffix(const char *name)
{
	static const char *const suffixes[] = {".Key", "_key", "Key"};

	for (size_t i = 0; name != NULL && i < lengthof(suffixes); i++)
	{
		size_t length = strlen(name) - strlen(suffixes[i]);

		if (pg_str_endswith(name, suffixes[i]))
			return length > 0 ? pnstrdup(name, length) : NULL;
	}
	return name;
}

static uint32
hash_key(const Message *message)
{
	if (message->key.data == NULL)
		return 0;
	return hash_bytes((const uint8 *) message->key.data, message->key.length);
}

/* Find a tombstone's type: in its key, by the key's schema, or from the event just before it. */
void
record_type_try_key(RecordType *self, const Message *message, const Document *key)
{
	static const char *const names[] = {RECORD_FIELD, ROUTED_TABLE_FIELD};
	const TypedEvent *last = &self->last_event;
	Field members[lengthof(names)];

	(void) document_pick_json(key, names, lengthof(names), members);
	if (members[0].kind == FIELD_STRING)
	{
		set_exact_name(self, json_string(&members[0]));
		return;
	}
	record_type_try(self, without_key_suffix(key->name));
	record_type_try(self, json_string(&members[1]));
	if (*last->name != '\0' && message->partition == last->partition &&
		message->offset == last->offset + 1 && hash_key(message) == last->key_hash)
		record_type_try(self, last->name);
}

/* A change event names its table, whatever topic it was routed to and its schema named for. */
void
record_type_try_event(RecordType *self, const Message *message, const Document *event)
{
	TypedEvent *last = &self->last_event;

	if (self->name == NULL || self->is_other)
	{
		Field json = document_json(event);

		record_type_try(self, envelope_table(&json));
	}
	if (self->options->record == NULL || self->name == NULL ||
		strlen(self->name) >= sizeof(last->name))
		return;
	last->partition = message->partition;
	last->offset = message->offset;
	last->key_hash = hash_key(message);
	strlcpy(last->name, self->name, sizeof(last->name));
}
