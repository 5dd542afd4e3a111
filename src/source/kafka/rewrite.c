/*
 * Turning read_kafka, as users write it, into the call that is stored.
 *
 * As with read_files, that call has a list of column definitions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "catalog/definition.h"
#include "format/message/shape.h"
#include "kafka/registry.h"
#include "source/call/arguments.h"
#include "source/call/schema.h"
#include "source/kafka/rewrite.h"
#include "source/kafka/tail.h"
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

/* The type of the keys by the registry's latest schema, or NULL. */
static const SchemaType *
find_key_type(const KafkaCall *call, Registry *registry)
{
	const MessageFormatRoutine *stated = call->message.key_format;
	const MessageFormatRoutine *format;
	const RegisteredSchema *schema;

	if (!columns_need_key(&call->message))
		return NULL;
	schema = registry_latest(registry, psprintf("%s-key", (char *) linitial(call->topics)));
	if (schema == NULL || (format = message_format_by_schema_type(schema->type)) == NULL)
		return NULL;
	return stated == NULL || stated == format ? columns_parse_schema(schema).root : NULL;
}

/* The latest schema of the first subject that the registry has, or NULL. */
static const RegisteredSchema *
find_schema(const KafkaCall *call, Registry *registry)
{
	List *subjects = possible_subjects(call);

	foreach_ptr(char, subject, subjects)
	{
		const RegisteredSchema *schema = registry_latest(registry, subject);

		if (schema != NULL)
			return schema;
	}
	return NULL;
}

/* The same reading in the previous definition, with inferred columns or declared ones; or NULL. */
static const KafkaCall *
find_earlier_call(const KafkaCall *call, const Previous *previous, bool is_inferred)
{
	if (previous == NULL)
		return NULL;
	foreach_ptr(KafkaCall, old,
				sources_find_calls(&kafka_source, definition_load(previous->definition)))
	{
		if ((old->message.reader != NULL) == is_inferred &&
			strings_equal(old->topics, call->topics) &&
			string_equal(old->message.record, call->message.record) &&
			(old->message.is_debezium && !old->message.is_flat) ==
				(call->message.is_debezium && !call->message.is_flat))
			return old;
	}
	return NULL;
}

static TupleDesc
own_columns(const KafkaCall *call)
{
	return columns_first(call->desc, message_check_columns(call->desc, &call->message));
}

/* The columns that were inferred for the same reading in the previous definition, if any. */
static Inferred
find_earlier_columns(const KafkaCall *call, const Previous *previous)
{
	const KafkaCall *old = find_earlier_call(call, previous, true);

	return old ? (Inferred){own_columns(old), pstrdup(old->message.reader)} : (Inferred){NULL};
}

static TupleDesc
declare_columns(const KafkaCall *call, Arguments *arguments, List *definitions,
				const Previous *previous)
{
	const KafkaCall *old = find_earlier_call(call, previous, false);
	TupleDesc desc =
		schema_resolve(arguments->schema ? schema_parse(arguments->schema) : definitions,
					   READ_KAFKA, message_has_column);

	return old ? schema_keep_added(desc, own_columns(old), old->added_count, arguments) : desc;
}

/* The schema is the registry's, if it has one of another format. */
static void
report_no_schema(const KafkaCall *call, const RegisteredSchema *schema)
{
	const MessageFormatRoutine *format = call->message.format;
	const char *topic = linitial(call->topics);

	if (schema != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("option schema is required"),
			errdetail("The registered schema of topic \"%s\" is for %s, and the format is %s.",
					  topic, schemas_describe_type(schema), format->title),
			errhint(
				"Change the format, or declare the columns, as in schema => 'id bigint, name text'."));
	if (format->needs_registry)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("could not find the schema of topic \"%s\"", topic),
			errdetail("The registry has none of these subjects: %s.",
					  strings_join(possible_subjects(call), ", ")),
			errhint("Give the option schema or record, or define it once a schema is registered."));
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("format %s needs the option schema", message_format_name(format)),
		errdetail(
			"Neither a registry nor the last messages of topic \"%s\" have a schema for its rows.",
			topic),
		errhint("List columns and their types, as in 'id bigint, name text'."));
}

/* The name of the type that the previous definition read, or else those of the last messages. */
static List *
find_seen_types(const KafkaCall *call, const KafkaServer *server, Inferred earlier)
{
	if (earlier.desc != NULL)
	{
		const Matcher *matcher = matcher_create(column_names(earlier.desc));
		const char *name =
			shape_reader_record(shape_parse_reader(earlier.reader, matcher), matcher);

		if (name != NULL)
			return list_make1(pstrdup(name));
	}
	return tail_find_columns(call, server).records;
}

/*
 * Take the columns from the registry's latest schema, or else from the schemas of the last
 * messages. A schema that has evolved adds columns, and takes none away.
 */
static Inferred
infer_columns(const KafkaCall *call, const KafkaServer *server, const Previous *previous)
{
	Registry *registry = registry_open(server);
	const RegisteredSchema *schema = registry ? find_schema(call, registry) : NULL;
	Inferred earlier = find_earlier_columns(call, previous);
	Inferred found;

	if (schema != NULL && message_format_by_schema_type(schema->type) == call->message.format)
	{
		KnownSchema parsed = columns_parse_schema(schema);
		List *seen = NIL;

		if (columns_have_choice(&parsed, &call->message))
			seen = find_seen_types(call, server, earlier);
		found = columns_of_types(columns_choose_type(&parsed, &call->message, seen),
								 find_key_type(call, registry), &call->message);
	}
	else
		found = tail_find_columns(call, server);
	if (found.desc == NULL && earlier.desc == NULL)
		report_no_schema(call, schema);
	if (found.desc == NULL)
		return earlier;
	if (earlier.desc != NULL && previous->infers_anew)
		earlier.desc = schema_take_types(earlier.desc, found.desc);
	if (earlier.desc != NULL)
		found.desc = columns_add_unmatched(earlier.desc, found.desc);
	return found;
}

static TupleDesc
find_columns(const KafkaCall *call, Arguments *arguments, List *definitions,
			 const Previous *previous)
{
	const KafkaServer *server = kafka_server_get(call->server, GetUserId());
	const MessageFormatRoutine *format = call->message.format;
	bool is_declared = arguments->schema != NULL || definitions != NIL;
	Inferred inferred;

	registry_require(server, format);
	registry_require(server, call->message.key_format);
	if (is_declared && !message_format_has_fields(format))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("formats text and bytes take no schema"),
				errhint("They give one column, value."));
	if (is_declared)
		return declare_columns(call, arguments, definitions, previous);
	if (!message_format_has_fields(format))
		return columns_of_raw_format(format);
	inferred = infer_columns(call, server, previous);
	if (call->message.reader == NULL)
		arguments_add(arguments, "reader_schema", inferred.reader);
	return inferred.desc;
}

/* The rewrite_call callback: find the call's columns, and return the item of FROM to store. */
Node *
rewrite_read_kafka(ParseState *state, const FuncCall *written, const RangeFunction *item,
				   bool is_stream, const Previous *previous)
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
