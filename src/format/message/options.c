/*
 * What a user has said about the format of messages, and the columns that follow from it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "format/message/columns.h"
#include "format/message/debezium.h"

static void
refuse_protobuf(void)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("Protobuf is not supported"),
			errhint("Publish the topic as Avro or JSON, or read it with format => 'bytes'."));
}

static MessageFormat
to_format(const char *name, const char *value)
{
	if (pg_strcasecmp(value, "json") == 0)
		return MESSAGE_JSON;
	if (pg_strcasecmp(value, "avro") == 0)
		return MESSAGE_AVRO;
	if (pg_strcasecmp(value, "text") == 0)
		return MESSAGE_TEXT;
	if (pg_strcasecmp(value, "protobuf") == 0)
		refuse_protobuf();
	if (pg_strcasecmp(value, "bytes") != 0)
		option_refuse(name, value, "Use 'json', 'avro', 'text' or 'bytes'.");
	return MESSAGE_BYTES;
}

static bool
is_debezium(const char *value)
{
	if (pg_strcasecmp(value, "debezium") == 0)
		return true;
	if (pg_strcasecmp(value, "none") != 0)
		option_refuse("envelope", value, "Use 'debezium' or 'none'.");
	return false;
}

static int64
to_unit(const char *value)
{
	if (pg_strcasecmp(value, "ms") == 0)
		return MILLIS;
	if (pg_strcasecmp(value, "us") == 0)
		return MICROS;
	if (pg_strcasecmp(value, "ns") != 0)
		option_refuse("timestamp_unit", value, "Use 'ms', 'us' or 'ns'.");
	return NANOS;
}

/* False if there is no such option.  The value must last as long as the options. */
bool
message_options_set(MessageOptions *options, const char *name, const char *value)
{
	if (strcmp(name, "format") == 0)
		options->format = to_format(name, value);
	else if (strcmp(name, "key_format") == 0)
		options->key_format = to_format(name, value);
	else if (strcmp(name, "envelope") == 0)
		options->is_debezium = is_debezium(value);
	else if (strcmp(name, "record") == 0)
		options->record = value;
	else if (strcmp(name, "timestamp_unit") == 0)
		options->timestamp_unit = to_unit(value);
	else if (strcmp(name, "reader_schema") == 0)
		options->reader = value;
	else
		return (strcmp(name, "date_format") == 0 || strcmp(name, "decimal_separator") == 0) &&
			   format_options_set(&options->text, name, value);
	return true;
}

/* Call once all are set. */
void
message_options_check(const MessageOptions *options)
{
	bool has_fields = options->format == MESSAGE_JSON || options->format == MESSAGE_AVRO;

	if (options->format == MESSAGE_UNKNOWN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option format is required"),
				errhint("Use 'json', 'avro', 'text' or 'bytes'."));
	if (!has_fields && (options->is_debezium || options->timestamp_unit != 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option %s needs format 'json' or 'avro'",
					   options->is_debezium ? "envelope" : "timestamp_unit"),
				errhint("Leave the option out, or change the format."));
	if (options->is_debezium && options->text.decimal_separator == DECIMAL_COMMA)
		option_refuse("decimal_separator", ",", "Debezium writes numbers with a point.");
	if (options->record != NULL && *options->record == '\0')
		option_refuse("record", "", "Give the name of a record type, or leave the option out.");
}

/* Does the option record give this name of a schema, in full or by its last part? */
bool
message_is_of_type(const MessageOptions *options, const char *schema_name)
{
	return avro_is_named(schema_name, options->record) ||
		   (options->is_debezium &&
			avro_is_named(debezium_table_name(schema_name), debezium_table_name(options->record)));
}

/*
 * The columns to use when the user declares none.  The schema is needed only for Avro.  The reader,
 * which may be NULL, is set to the value for the option reader_schema, or to NULL.
 */
TupleDesc
message_own_columns(const MessageOptions *options, const RegisteredSchema *schema, char **reader)
{
	char *unused;
	TupleDesc desc;

	reader = reader ? reader : &unused;
	*reader = NULL;
	if (options->format == MESSAGE_TEXT || options->format == MESSAGE_BYTES)
	{
		desc = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(desc, 1, VALUE_COLUMN,
						   options->format == MESSAGE_TEXT ? TEXTOID : BYTEAOID, -1, 0);
		return desc;
	}
	if (schema != NULL && schema->type == SCHEMA_PROTOBUF)
		refuse_protobuf();
	if (options->format != MESSAGE_AVRO || schema == NULL || schema->type != SCHEMA_AVRO)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option schema is required"),
				errdetail("Columns can be taken only from a registered Avro schema."),
				errhint("Declare them, as in schema => 'id bigint, name text'."));
	return avro_columns(schema, options, reader);
}
