/*
 * Debezium's change events.
 */
#include "postgres.h"

#include "common/string.h"

#include "format/json.h"
#include "format/message/debezium.h"
#include "format/number.h"

#define ENVELOPE_SUFFIX ".Envelope"

/* A position in MySQL's log is the number of its file, and then so many bits of an offset. */
#define OFFSET_BITS 40

/* What stands for a large value that an update left alone, and that is not in the log. */
#define PLACEHOLDER "__debezium_unavailable_value"
#define PLACEHOLDER_LENGTH ((int) sizeof(PLACEHOLDER) - 1)
#define MAX_PLACEHOLDER_BYTES 4096

static const char *const placeholder_forms[] = {
	PLACEHOLDER,
	"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
	"\\x5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
	"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
	"b68a35a7-17ad-35b3-af2a-ae46edb4545a", /* the UUID of that name */
	"\"" PLACEHOLDER "\"",
	"{\"" PLACEHOLDER "\":\"" PLACEHOLDER "\"}"};

enum
{
	KEY_SCHEMA,
	KEY_PAYLOAD,
	KEY_BEFORE,
	KEY_AFTER,
	KEY_SOURCE,
	KEY_OP,
	KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {"schema", "payload", "before",
												 "after",  "source",  "op"};

enum
{
	SOURCE_LSN,
	SOURCE_FILE,
	SOURCE_POS,
	SOURCE_SCN,
	SOURCE_MICROS,
	SOURCE_MILLIS,
	SOURCE_COUNT
};

static const char *const source_names[SOURCE_COUNT] = {"lsn", "file",  "pos",
													   "scn", "ts_us", "ts_ms"};

static bool
is_wrapped(const Document *document, const Field *keys)
{
	return document->typing != TYPING_AVRO && keys[KEY_PAYLOAD].json != NULL &&
		   keys[KEY_OP].json == NULL &&
		   (json_is_object(&keys[KEY_SCHEMA]) ||
			(keys[KEY_SCHEMA].kind == FIELD_NULL && keys[KEY_SCHEMA].json != NULL));
}

static const char *
unwrap(Document *document, const Field *keys, Schemas *schemas)
{
	document->json = keys[KEY_PAYLOAD];
	if (keys[KEY_SCHEMA].kind == FIELD_NULL)
		return NULL;
	document->schema = schemas_find_connect(schemas, &keys[KEY_SCHEMA]);
	document->type = document->schema->root;
	document->typing = TYPING_CONNECT;
	return document->schema->fault;
}

/* Go from Kafka Connect's wrapper, if the key has one, to its payload. */
const char *
debezium_unwrap_key(Document *key, Schemas *schemas)
{
	Field keys[KEY_COUNT];

	if (key->typing == TYPING_PLAIN)
		key->typing = TYPING_GUESSED;
	return json_pick(&key->json, key_names, KEY_COUNT, keys) && is_wrapped(key, keys) ?
			   unwrap(key, keys, schemas) :
			   NULL;
}

static bool
read_integer(const Field *field, int64 *number)
{
	return number_to_int64(field->value, field->length, number);
}

static bool
read_binlog_position(const Field *source, int64 *position)
{
	const char *file = json_string(&source[SOURCE_FILE]);
	const char *dot = file ? strrchr(file, '.') : NULL;
	int64 number;
	int64 offset;

	if (dot == NULL || !number_to_int64(dot + 1, (int) strlen(dot + 1), &number) ||
		!read_integer(&source[SOURCE_POS], &offset) || (uint64) offset >> OFFSET_BITS != 0 ||
		(uint64) number >> (63 - OFFSET_BITS) != 0)
		return false;
	*position = (number << OFFSET_BITS) | offset;
	return true;
}

static bool
read_time(const Field *field, int64 per_second, TimestampTz *at)
{
	int64 count;

	return read_integer(field, &count) && logical_to_timestamp(count, per_second, at);
}

static void
read_source(const Field *json, ChangeEvent *event)
{
	Field source[SOURCE_COUNT];
	LogPlace *place = &event->place;

	if (!json_pick(json, source_names, SOURCE_COUNT, source))
		return;
	event->has_position = read_integer(&source[SOURCE_LSN], &place->position) ||
						  read_binlog_position(source, &place->position) ||
						  read_integer(&source[SOURCE_SCN], &place->position);
	if (!read_time(&source[SOURCE_MICROS], MICROS, &place->at) &&
		!read_time(&source[SOURCE_MILLIS], MILLIS, &place->at))
		place->at = 0;
}

/* The event's row stands for the envelope until now. */
static const char *
choose_row(const Field *keys, ChangeEvent *event)
{
	int key = event->op == DEBEZIUM_DELETE ? KEY_BEFORE : KEY_AFTER;
	Document *row = &event->row;

	row->json = event->op == DEBEZIUM_TRUNCATE ? (Field){FIELD_NULL} : keys[key];
	row->type = avro_field_type(row->type, key_names[key]);
	if (row->json.kind == FIELD_NULL &&
		(event->op == DEBEZIUM_DELETE || event->op == DEBEZIUM_TRUNCATE))
		return NULL;
	if (!json_is_object(&row->json))
		return psprintf("its \"%s\" is not a row", key_names[key]);
	if (row->typing != TYPING_GUESSED && !avro_has_fields(row->type))
		return psprintf("its schema does not describe \"%s\"", key_names[key]);
	return NULL;
}

/* Returns NULL, or a phrase that says what is wrong. */
const char *
debezium_read_event(const Document *value, Schemas *schemas, ChangeEvent *event)
{
	Document *envelope = &event->row;
	const Field *op;
	Field keys[KEY_COUNT];
	const char *fault;

	*event = (ChangeEvent){.row = *value};
	if (envelope->typing == TYPING_PLAIN)
		envelope->typing = TYPING_GUESSED;
	if (!json_pick(&envelope->json, key_names, KEY_COUNT, keys))
		return document_explain(&envelope->json);
	if (is_wrapped(envelope, keys))
	{
		if ((event->is_tombstone = keys[KEY_PAYLOAD].kind == FIELD_NULL))
			return NULL;
		if ((fault = unwrap(envelope, keys, schemas)) != NULL)
			return fault;
		if (!json_pick(&envelope->json, key_names, KEY_COUNT, keys))
			return document_explain(&envelope->json);
	}

	op = &keys[KEY_OP];
	if (op->kind != FIELD_STRING)
		return "it is not a change event: it has no \"op\"";
	if (op->length != 1 || strchr("crudt", *op->value) == NULL)
		return "its \"op\" is none of c, r, u, d and t";
	event->op = *op->value;
	read_source(&keys[KEY_SOURCE], event);
	return choose_row(keys, event);
}

/*
 * A tombstone follows its delete and must not outrank it.  But compaction may have removed the
 * delete, and then the tombstone must not rank below any event before it.
 */
void
debezium_advance(LogPlace *place, const ChangeEvent *event)
{
	bool is_delete = event->op == DEBEZIUM_DELETE;

	if (event->has_position && (is_delete || event->place.position > place->position))
		place->position = event->place.position;
	if (event->place.at != 0 && (is_delete || place->at == 0 || event->place.at > place->at))
		place->at = event->place.at;
}

static bool
has_placeholder_text(const Field *field)
{
	for (size_t i = 0; i < lengthof(placeholder_forms); i++)
	{
		if (field->length == (int) strlen(placeholder_forms[i]) &&
			memcmp(field->value, placeholder_forms[i], field->length) == 0)
			return true;
	}
	return false;
}

/* Is it this number, or the date or time that this number counts? */
static bool
is_count(const Field *field, const Logical *logical, int count)
{
	StringInfoData text;

	if (field->kind == FIELD_NUMBER)
		return strtod(pnstrdup(field->value, field->length), NULL) == count;
	initStringInfo(&text);
	logical_put_integer(&text, logical, count);
	return text.len == field->json_length && memcmp(text.data, field->json, text.len) == 0;
}

/* An array has the placeholder as its one element, or else an element for each of its bytes. */
static bool
is_placeholder_array(const Record *elements, const AvroType *type)
{
	Logical logical = {LOGICAL_NONE};

	if (elements->count == 1)
		return debezium_is_placeholder(&elements->fields[0], NULL);
	if (elements->count != PLACEHOLDER_LENGTH)
		return false;
	if (type != NULL && type->kind == AVRO_ARRAY)
		logical = avro_without_null(type->items)->logical;
	for (int i = 0; i < PLACEHOLDER_LENGTH; i++)
	{
		if (!is_count(&elements->fields[i], &logical, PLACEHOLDER[i]))
			return false;
	}
	return true;
}

/* The type is NULL if it is unknown. */
bool
debezium_is_placeholder(const Field *field, const AvroType *type)
{
	Record parts;

	if (field->length < PLACEHOLDER_LENGTH || field->length > MAX_PLACEHOLDER_BYTES)
		return false;
	if (field->kind != FIELD_NESTED)
		return has_placeholder_text(field);
	if (json_is_array(field))
		return json_elements(field, &parts) && is_placeholder_array(&parts, type);
	return json_members(field, &parts) && parts.count == 1 &&
		   strcmp(parts.fields[0].name, PLACEHOLDER) == 0;
}

/* What the names of the schemas of a table's events and of its keys have in common. */
const char *
debezium_table_name(const char *name)
{
	return pg_str_endswith(name, ENVELOPE_SUFFIX) ?
			   pnstrdup(name, strlen(name) - strlen(ENVELOPE_SUFFIX)) :
			   name;
}
