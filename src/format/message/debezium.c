/*
 * Debezium's change events.
 */
#include "postgres.h"

#include "format/json.h"
#include "format/message/debezium.h"
#include "format/number.h"

/* A position in MySQL's log is the number of its file, and then so many bits of an offset. */
#define OFFSET_BITS 40

enum
{
	KEY_BEFORE,
	KEY_AFTER,
	KEY_SOURCE,
	KEY_OP,
	KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {"before", "after", "source", "op"};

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
	if (row->typing != TYPING_BY_COLUMN && !avro_has_fields(row->type))
		return psprintf("its schema does not describe \"%s\"", key_names[key]);
	return NULL;
}

/* Returns NULL, or a phrase that says what is wrong. */
const char *
debezium_read_event(const Document *value, ChangeEvent *event)
{
	Document *envelope = &event->row;
	const Field *op;
	Field keys[KEY_COUNT];

	*event = (ChangeEvent){.row = *value};
	if (!json_pick(&envelope->json, key_names, KEY_COUNT, keys))
		return document_explain(&envelope->json);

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
