/*
 * Debezium's change events.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "format/debezium/event.h"

enum
{
	KEY_BEFORE,
	KEY_AFTER,
	KEY_SOURCE,
	KEY_OP,
	KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {"before", "after", "source", "op"};

/* Set the event's row: "before" for a delete, and otherwise "after". */
static const char *
choose_row(const Document *members, ChangeEvent *event)
{
	int key = event->op == DEBEZIUM_DELETE ? KEY_BEFORE : KEY_AFTER;
	Document *row = &event->row;

	if (event->op == DEBEZIUM_TRUNCATE)
		return NULL;
	*row = members[key];
	if (event->op == DEBEZIUM_DELETE && document_is_null(row))
		return NULL;
	if (!document_is_object(row))
		return psprintf("its \"%s\" is not a row", key_names[key]);
	if (row->typing != TYPING_BY_COLUMN && !type_has_fields(row->type))
		return psprintf("its schema does not describe \"%s\"", key_names[key]);
	return NULL;
}

/*
 * Take an event's envelope apart.  With reads_old_row, an update that has a "before" counts as the
 * delete of that row.  Returns NULL, or a phrase that says what is wrong; the event's place is set
 * even then, if only the row is at fault.
 */
const char *
debezium_read_event(const Document *value, bool reads_old_row, ChangeEvent *event)
{
	Document members[KEY_COUNT];
	Field op;

	*event = (ChangeEvent){.row.json = {FIELD_NULL}};
	if (!document_pick(value, key_names, KEY_COUNT, members))
		return document_explain(value);

	op = document_json(&members[KEY_OP]);
	if (op.kind != FIELD_STRING)
		return "it is not a change event: it has no \"op\"";
	if (op.length != 1 || strchr("crudt", *op.value) == NULL)
		return "its \"op\" is none of c, r, u, d and t";
	event->op = *op.value;
	debezium_read_source(&members[KEY_SOURCE], event->op, &event->place);
	event->place.has_old_row =
		event->op == DEBEZIUM_UPDATE && document_is_nested(&members[KEY_BEFORE]);
	if (reads_old_row && event->place.has_old_row)
		event->op = DEBEZIUM_DELETE;
	return choose_row(members, event);
}

/*
 * Hash the event's row, by which a repeat of it is known.  The catalog stores the digests of recent
 * events, so in every format this must stay the hash of the row's JSON.
 */
uint64
debezium_digest(const ChangeEvent *event)
{
	Field row = document_json(&event->row);

	return row.json ? hash_bytes_extended((const uint8 *) row.json, row.json_length, 0) : 0;
}
