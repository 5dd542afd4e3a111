/*
 * What a user has said about the format of messages.
 */
#include "postgres.h"

#include "common/string.h"

#include "format/message/message.h"
#include "util/desc.h"
#include "util/names.h"

static const MessageFormatRoutine *
to_format(const char *name, const char *value)
{
	const MessageFormatRoutine *format = message_format_by_name(value);

	if (format == NULL)
		option_refuse(name, value, psprintf("Use %s.", format_list_names(format_is_for_messages)));
	return format;
}

static void
set_envelope(MessageOptions *options, const char *value)
{
	options->is_flat = pg_strcasecmp(value, "debezium_flat") == 0;
	options->is_debezium = options->is_flat || pg_strcasecmp(value, "debezium") == 0;
	if (!options->is_debezium && pg_strcasecmp(value, "none") != 0)
		option_refuse("envelope", value, "Use 'debezium', 'debezium_flat' or 'none'.");
}

static int64
to_unit(const char *value)
{
	if (pg_strcasecmp(value, "s") == 0)
		return 1;
	if (pg_strcasecmp(value, "ms") == 0)
		return MILLIS;
	if (pg_strcasecmp(value, "us") == 0)
		return MICROS;
	if (pg_strcasecmp(value, "ns") != 0)
		option_refuse("timestamp_unit", value, "Use 's', 'ms', 'us' or 'ns'.");
	return NANOS;
}

/* Either option takes base64, and one other encoding. */
static WireEncoding
to_encoding(const char *name, const char *value, const char *other_name, WireEncoding other)
{
	if (pg_strcasecmp(value, "base64") == 0)
		return WIRE_BASE64;
	if (pg_strcasecmp(value, other_name) != 0)
		option_refuse(name, value, psprintf("Use 'base64' or '%s'.", other_name));
	return other;
}

/*
 * Set an option, or return false if there is no such option.  The value must last as long as the
 * options.
 */
bool
message_options_set(MessageOptions *options, const char *name, const char *value)
{
	if (strcmp(name, "format") == 0)
		options->format = to_format(name, value);
	else if (strcmp(name, "key_format") == 0)
		options->key_format = to_format(name, value);
	else if (strcmp(name, "envelope") == 0)
		set_envelope(options, value);
	else if (strcmp(name, "key_column") == 0)
		options->key_column = value;
	else if (strcmp(name, "decimal_encoding") == 0)
		options->decimal_encoding = to_encoding(name, value, "text", WIRE_TEXT);
	else if (strcmp(name, "binary_encoding") == 0)
		options->binary_encoding = to_encoding(name, value, "hex", WIRE_HEX);
	else if (strcmp(name, "record") == 0)
		options->record = value;
	else if (strcmp(name, "timestamp_unit") == 0)
		options->timestamp_unit = to_unit(value);
	else if (strcmp(name, "round_to_microseconds") == 0)
		options->text.rounds_to_micros = option_to_bool(name, value);
	else if (strcmp(name, "reader_schema") == 0)
		options->reader = value;
	else
		return (strcmp(name, "date_format") == 0 || strcmp(name, "decimal_separator") == 0) &&
			   format_options_set(&options->text, name, value);
	return true;
}

/* One of the options that are set and that mean nothing without fields, or NULL. */
static const char *
find_option_for_fields(const MessageOptions *options)
{
	if (options->is_debezium)
		return "envelope";
	if (options->key_column != NULL)
		return "key_column";
	if (options->timestamp_unit != 0)
		return "timestamp_unit";
	if (options->text.rounds_to_micros)
		return "round_to_microseconds";
	if (options->decimal_encoding != WIRE_UNSTATED)
		return "decimal_encoding";
	return options->binary_encoding != WIRE_UNSTATED ? "binary_encoding" : NULL;
}

/* Refuse options that do not go together.  Call once all are set. */
void
message_options_check(const MessageOptions *options)
{
	if (options->format == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option format is required"),
				errhint("Use %s.", format_list_names(format_is_for_messages)));
	if (!message_format_has_fields(options->format) && find_option_for_fields(options) != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option %s needs format %s", find_option_for_fields(options),
					   format_list_names(format_has_message_fields)),
				errhint("Leave the option out, or change the format."));
	if (options->is_debezium && options->text.decimal_separator == DECIMAL_COMMA)
		option_refuse("decimal_separator", ",", "Debezium writes numbers with a point.");
	if (options->record != NULL && *options->record == '\0')
		option_refuse("record", "", "Give the name of a record type, or leave the option out.");
}

/* The position of key_column among the first so many columns, or -1 if that option is not set. */
int
message_key_column(const MessageOptions *options, TupleDesc desc, int width)
{
	List *names = list_truncate(column_names(desc), width);
	const char *name;

	if (options->key_column == NULL)
		return -1;
	if ((name = name_of_column(options->key_column, names)) == NULL)
		option_refuse("key_column", options->key_column,
					  "Name one of the message's own columns, or add it to the option schema.");
	return strings_position(names, name);
}

/* What the names of Debezium's schemas for a table's events, rows and keys have in common. */
static const char *
without_value_suffix(const char *name)
{
	bool has_suffix = pg_str_endswith(name, ".Envelope") || pg_str_endswith(name, ".Value");

	return has_suffix ? pnstrdup(name, strrchr(name, '.') - name) : name;
}

/*
 * Does the option record give this name of a schema, in full or by its last part?  It may give a
 * table of Debezium's by any number of its last parts.
 */
bool
message_is_of_type(const MessageOptions *options, const char *schema_name)
{
	const char *wanted = without_value_suffix(options->record);
	const char *name = without_value_suffix(schema_name);

	return type_is_named(schema_name, options->record) || type_is_named(name, wanted) ||
		   (options->is_debezium && pg_str_endswith(name, psprintf(".%s", wanted)));
}
