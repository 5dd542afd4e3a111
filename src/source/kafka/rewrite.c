/*
 * Turning read_kafka, as users write it, into the call that is stored.
 *
 * As with read_files, that call has a list of column definitions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "catalog/definition.h"
#include "kafka/consumer.h"
#include "source/call/arguments.h"
#include "source/call/schema.h"
#include "source/kafka/rewrite.h"
#include "source/message/call.h"
#include "source/source.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/role.h"
#include "util/value.h"

/* List the registry's subjects under its three naming strategies, the most specific first. */
static List *
possible_subjects(const KafkaCall *call)
{
	const MessageFormatRoutine *format = call->message.format;
	const char *topic = linitial(call->topics);
	List *subjects = NIL;

	if (call->message.record != NULL)
	{
		const char *as_sunk = format->name_schema ?
								  format->name_schema(call->message.record, false) :
								  call->message.record;

		subjects = strings_add(subjects, psprintf("%s-%s", topic, as_sunk));
		subjects = strings_add(strings_add(subjects, call->message.record), as_sunk);
	}
	return strings_add(subjects, psprintf("%s-value", topic));
}

static const RegisteredSchema *
find_schema(const KafkaCall *call, const KafkaServer *server)
{
	Registry *registry = registry_open(server);
	List *subjects = possible_subjects(call);

	foreach_ptr(char, subject, subjects)
	{
		const RegisteredSchema *schema = registry_latest(registry, subject);

		if (schema != NULL)
			return schema;
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("could not find the schema of topic \"%s\"", (char *) linitial(call->topics)),
			errdetail("The registry has none of these subjects: %s.", strings_join(subjects, ", ")),
			errhint("Give the option schema or record, or define it once a schema is registered."));
	return NULL;
}

/* A schema that has evolved adds columns, and takes none away. */
static TupleDesc
keep_earlier_columns(const KafkaCall *call, TupleDesc desc, const char *previous)
{
	if (previous == NULL || !OidIsValid(internal_relation(previous)))
		return desc;
	foreach_ptr(KafkaCall, old, sources_find_calls(&kafka_source, definition_load(previous)))
	{
		if (old->message.reader != NULL && strings_equal(old->topics, call->topics) &&
			string_equal(old->message.record, call->message.record) &&
			(old->message.is_debezium && !old->message.is_flat) ==
				(call->message.is_debezium && !call->message.is_flat))
			return columns_merge(
				columns_first(old->desc, message_check_columns(old->desc, &old->message)), desc);
	}
	return desc;
}

static TupleDesc
find_columns(const KafkaCall *call, Arguments *arguments, List *definitions, const char *previous)
{
	const KafkaServer *server = kafka_server_get(call->server, GetUserId());
	const MessageFormatRoutine *format = call->message.format;
	bool is_declared = arguments->schema != NULL || definitions != NIL;
	char *reader = NULL;
	TupleDesc desc;

	registry_require(server, format);
	registry_require(server, call->message.key_format);
	if (!format->needs_registry && is_declared != message_format_has_fields(format))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			is_declared ? errmsg("formats text and bytes take no schema") :
						  errmsg("format %s needs the option schema", message_format_name(format)),
			is_declared ? errhint("They give one column, value.") :
						  errhint("List columns and their types, as in 'id bigint, name text'."));
	if (is_declared)
		return schema_resolve(arguments->schema ? schema_parse(arguments->schema) : definitions,
							  READ_KAFKA, message_has_column);
	if (!format->needs_registry)
		return message_own_columns(&call->message, NULL, NULL);
	desc = message_own_columns(&call->message, find_schema(call, server), &reader);
	if (reader != NULL && call->message.reader == NULL)
		arguments_add(arguments, "reader_schema", reader);
	return keep_earlier_columns(call, desc, previous);
}

/* The rewrite_call callback: find the call's columns, and return the item of FROM to store. */
Node *
rewrite_read_kafka(ParseState *state, const FuncCall *written, const RangeFunction *item,
				   bool is_stream, const char *previous)
{
	Arguments arguments = arguments_read(state, written, "server");
	const KafkaCall *call = kafka_call_create(arguments.first, arguments.options);
	TupleDesc desc;

	if (!is_stream || item->ordinality)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use " READ_KAFKA " %s",
					   is_stream ? "WITH ORDINALITY" : "without STREAM"),
				is_stream ? errhint("Use the columns _partition and _offset.") :
							errhint("Read it into a streaming table, and define views on that."),
				parser_errposition(state, written->location));
	desc = find_columns(call, &arguments, item->coldeflist, previous);
	(void) message_key_column(&call->message, desc, desc->natts);
	return call_make(written, item,
					 list_make2(arguments.first,
								value_to_text(strings_to_array(arguments.options), TEXTARRAYOID)),
					 message_add_columns(desc, &call->message));
}
