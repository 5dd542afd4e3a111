/*
 * Debezium's change events.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "format/message/debezium.h"
#include "format/value/json.h"

enum
{
	KEY_BEFORE,
	KEY_AFTER,
	KEY_SOURCE,
	KEY_OP,
	KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {"before", "after", "source", "op"};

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
debezium_read_event(const Document *value, bool reads_old_row, ChangeEvent *event)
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
	debezium_read_source(&keys[KEY_SOURCE], event->op, &event->place);
	event->place.has_old_row =
		event->op == DEBEZIUM_UPDATE && keys[KEY_BEFORE].kind == FIELD_NESTED;
	if (reads_old_row && event->place.has_old_row)
		event->op = DEBEZIUM_DELETE;
	return choose_row(keys, event);
}

/* Tell the decoder's caller, who ranks the events, of one that has been read. */
void
debezium_advance(LogPlace *place, const ChangeEvent *event)
{
	const Field *row = &event->row.json;

	*place = event->place;
	if (place->op != 0 && row->json != NULL)
		place->digest = hash_bytes_extended((const uint8 *) row->json, row->json_length, 0);
}
