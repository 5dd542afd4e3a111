/*
 * What a message of Debezium's says of itself, apart from its row and its position.
 *
 * Each function takes the message apart anew, so call it only once the answer is known to matter.
 */
#include "postgres.h"

#include "format/debezium/envelope.h"
#include "format/value/json.h"
#include "util/names.h"

static Field
member_of(const Field *object, const char *name)
{
	Field member;

	return json_pick(object, &name, 1, &member) ? member : (Field){FIELD_NULL};
}

static const char *
string_of(const Field *object, const char *name)
{
	Field member = member_of(object, name);

	return json_string(&member);
}

/* Is it a change event, rather than a row? */
bool
envelope_is_event(const Field *value)
{
	return string_of(value, "op") != NULL && member_of(value, "source").kind == FIELD_NESTED &&
		   (member_of(value, "after").json != NULL || member_of(value, "before").json != NULL);
}

/* Is it a heartbeat, the start or end of a transaction, or a logical decoding message? */
bool
envelope_is_notice(const Field *value)
{
	const char *status = string_of(value, "status");
	Record members;

	if (string_equal(string_of(value, "op"), "m"))
		return member_of(value, "message").kind == FIELD_NESTED;
	if (string_equal(status, "BEGIN") || string_equal(status, "END"))
		return member_of(value, "data_collections").json != NULL;
	return json_members(value, &members) && members.count == 1 &&
		   strcmp(members.fields[0].name, "ts_ms") == 0;
}

/* These connectors count every time of day in microseconds, whatever its precision. */
bool
envelope_is_from_mysql(const Field *event)
{
	Field source = member_of(event, "source");
	const char *connector = string_of(&source, "connector");

	return string_equal(connector, "mysql") || string_equal(connector, "mariadb");
}

/* The event's table as Debezium names its topic, like "shop.public.items"; or NULL. */
const char *
envelope_table(const Field *event)
{
	static const char *const names[] = {"table", "schema", "db", "name"};
	Field source = member_of(event, "source");
	Field parts[lengthof(names)];
	const char *table;
	const char *schema;

	if (!json_pick(&source, names, lengthof(names), parts) ||
		(table = json_string(&parts[0])) == NULL)
		return NULL;

	/* MySQL has databases where the others have schemas. */
	if ((schema = json_string(&parts[1])) != NULL || (schema = json_string(&parts[2])) != NULL)
		table = psprintf("%s.%s", schema, table);
	return parts[3].kind == FIELD_STRING ? psprintf("%s.%s", json_string(&parts[3]), table) : table;
}
