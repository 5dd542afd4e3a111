/*
 * Avro as the format of messages, with its schemas in a registry.
 */
#include "postgres.h"

#include "format/avro/decode.h"
#include "format/avro/encode.h"
#include "format/avro/schema.h"
#include "format/document/writer.h"
#include "util/compat.h"
#include "util/names.h"

static const char *
parse_schema(KnownSchema *schema, const RegisteredSchema *registered)
{
	List *texts = NIL;
	char *fault;

	/* One that defines several types may be referred to by each of their names. */
	foreach_ptr(SchemaReference, reference, registered->references)
		texts = strings_add(texts, reference->text);
	schema->root = avro_parse_schema(registered->text, texts, &fault);
	return fault;
}

static void
prepare_writer(PayloadWriter *writer, TupleDesc columns)
{
	writer->state = avro_layout(columns);
	writer->schema = avro_layout_schema(writer->schema_name, writer->state, writer->is_key);
}

static void
write_row(const PayloadWriter *writer, Jsonb *object, StringInfo out)
{
	if (writer->is_key)
		avro_put_string(out, writer->record, (int) strlen(writer->record));
	avro_put_row(out, writer->state, object);
}

static const MessageFormatRoutine avro_messages = {
	.title = "Avro",
	.needs_registry = true,
	.schema_type = "AVRO",
	.schema_noun = "Avro",
	.parse_schema = parse_schema,
	.choose_type = avro_choose_branch,
	.read = avro_read,
	.split = avro_split,
	.to_json = avro_to_json,
	.name_schema = avro_layout_name,
	.prepare_writer = prepare_writer,
	.write = write_row,
};

extern const FormatRoutine avro_format;

const FormatRoutine avro_format = {.name = "avro", .message = &avro_messages};
