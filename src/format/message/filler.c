/*
 * Filling a row's own columns from the fields of a message.
 *
 * A column is filled by the first that gives it, even as a null: the value, the key, or a default.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/hsearch.h"

#include "format/json.h"
#include "format/message/debezium.h"
#include "format/message/filler.h"
#include "format/message/guess.h"
#include "format/message/shape.h"
#include "format/message/translate.h"
#include "format/utf8.h"
#include "util/desc.h"

/* Matching a name is slow, so we keep so many; and which one was last at each of so many places. */
#define MAX_KNOWN_NAMES 10000
#define KNOWN_POSITIONS 2048

/* A longer name matches no column. */
#define MAX_NAME_BYTES 2048

typedef enum Giver
{
	GIVEN_BY_NONE,
	GIVEN_BY_VALUE,
	GIVEN_BY_KEY
} Giver;

typedef struct KnownName
{
	char name[NAMEDATALEN];
	int length;
	int column;
} KnownName;

struct Filler
{
	const MessageOptions *options;
	TupleTableSlot *row;
	int width;
	const bool *is_wanted;
	Converter **converters;
	Matcher *matcher;
	ReaderField *reader;
	int value_column; /* or -1 */
	HTAB *names;
	const KnownName *name_at[KNOWN_POSITIONS];

	/* Of the message. */
	uint8 *givers;
	Bitmapset *unchanged;

	/* Of the document. */
	const Shape *shape;
	bool is_key;
};

/* The arguments must last as long as the filler. */
Filler *
filler_create(const MessageOptions *options, TupleTableSlot *row, int width, const bool *is_wanted)
{
	Filler *self = palloc0(sizeof(Filler));
	TupleDesc desc = row->tts_tupleDescriptor;
	HASHCTL control = {.keysize = NAMEDATALEN,
					   .entrysize = sizeof(KnownName),
					   .hcxt = CurrentMemoryContext};

	self->options = options;
	self->row = row;
	self->width = width;
	self->is_wanted = is_wanted;
	self->converters = palloc(sizeof(Converter *) * width);
	for (int i = 0; i < width; i++)
		self->converters[i] = converter_create(TupleDescAttr(desc, i)->atttypid,
											   TupleDescAttr(desc, i)->atttypmod, &options->text);
	self->matcher = matcher_create(list_truncate(column_names(desc), width));
	self->reader = shape_parse_reader(options->reader, self->matcher);
	self->value_column = matcher_find(self->matcher, VALUE_COLUMN, (int) strlen(VALUE_COLUMN));
	self->names =
		hash_create("dlt field names", 64, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	self->givers = palloc(width);
	return self;
}

void
filler_begin(Filler *self)
{
	memset(self->row->tts_isnull, true, sizeof(bool) * self->width);
	memset(self->givers, GIVEN_BY_NONE, self->width);
	self->unchanged = NULL;
}

static int
match_name(Filler *self, int position, const char *name, int length)
{
	char key[NAMEDATALEN];
	KnownName *known;

	if (length >= NAMEDATALEN)
		return length > MAX_NAME_BYTES ? -1 : matcher_find(self->matcher, name, length);
	memcpy(key, name, length);
	key[length] = '\0';
	if ((known = hash_search(self->names, key, HASH_FIND, NULL)) == NULL)
	{
		int column = matcher_find(self->matcher, name, length);

		if (hash_get_num_entries(self->names) >= MAX_KNOWN_NAMES)
			return column;
		known = hash_search(self->names, key, HASH_ENTER, NULL);
		known->length = length;
		known->column = column;
	}
	if (position < KNOWN_POSITIONS && !self->is_key)
		self->name_at[position] = known;
	return known->column;
}

static void
name_field(Field *field, int position, const char *name, int length, void *arg)
{
	Filler *self = arg;
	const KnownName *known = position < KNOWN_POSITIONS ? self->name_at[position] : NULL;

	if (self->is_key && length == (int) strlen(RECORD_FIELD) &&
		memcmp(name, RECORD_FIELD, length) == 0)
		field->column = -1;
	else if (self->shape != NULL)
		field->column = self->shape->columns[position];
	else if (known != NULL && known->length == length && memcmp(known->name, name, length) == 0)
		field->column = known->column;
	else
		field->column = match_name(self, position, name, length);
}

static char *
column_name(const Filler *self, int column)
{
	return NameStr(TupleDescAttr(self->row->tts_tupleDescriptor, column)->attname);
}

static const char *
describe_misfit(const Filler *self, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(self->row->tts_tupleDescriptor, column);

	return psprintf("%s does not fit type %s", column_name(self, column),
					format_type_with_typemod(attribute->atttypid, attribute->atttypmod));
}

static inline const char *
store(Filler *self, int column, const Field *field)
{
	Converter *converter = self->converters[column];
	Fit fit;

	if (!self->is_wanted[column])
		return NULL;
	fit = convert_field(converter, field, converter->stated, &self->row->tts_values[column]);
	self->row->tts_isnull[column] = fit != FIT_VALUE;
	if (fit == FIT_IN_DOUBT)
		return psprintf("%s is ambiguous without date_format", column_name(self, column));
	return fit == FIT_NONE ? describe_misfit(self, column) : NULL;
}

static bool
translate_field(const AvroType *type, Field *field)
{
	StringInfoData text;

	if (type->logical.kind == LOGICAL_NONE && type->kind != AVRO_BYTES && type->kind <= AVRO_STRING)
		return true;
	initStringInfo(&text);
	if (!translate_value(type, field, BYTES_BASE64, false, &text))
		return false;
	json_set_field(field, text.data, text.len);
	return true;
}

/* A string that holds JSON is the text of a json or text column, and describes any other value. */
static void
unwrap_json(const Converter *converter, Field *field)
{
	Field inner;

	if (converter->family == FAMILY_JSON)
		field->kind = FIELD_TEXT;
	else if (converter->family != FAMILY_TEXT &&
			 json_read(field->value, field->length, &inner, NULL))
		*field = inner;
}

static bool
note_if_unchanged(Filler *self, int column, const Field *field, const AvroType *type)
{
	if (!self->options->is_debezium || !debezium_is_placeholder(field, type))
		return false;
	self->unchanged = bms_add_member(self->unchanged, column);
	return true;
}

/* Some forms of the placeholder show only before a translation, and some only after. */
static const char *
put_typed(Filler *self, int column, Field *field, Typing typing, const AvroType *type)
{
	const Converter *converter = self->converters[column];
	const char *doubt = NULL;

	if (note_if_unchanged(self, column, field, type))
		return NULL;
	if (typing == TYPING_CONNECT && type != NULL && !translate_field(type, field))
		return self->is_wanted[column] ? describe_misfit(self, column) : NULL;
	if (typing == TYPING_GUESSED || (!self->options->is_debezium && self->options->timestamp_unit))
		doubt = guess_field(converter, self->options, field);
	if (doubt != NULL)
		return self->is_wanted[column] ? psprintf("%s %s", column_name(self, column), doubt) : NULL;
	if (typing != TYPING_AVRO && field->kind == FIELD_NESTED &&
		note_if_unchanged(self, column, field, type))
		return NULL;
	if (type != NULL && type->logical.kind == LOGICAL_JSON && field->kind == FIELD_STRING)
		unwrap_json(converter, field);
	return store(self, column, field);
}

/* The document must be an object.  Call in a short-lived memory context. */
const char *
filler_put_fields(Filler *self, const Document *document, bool is_key)
{
	Giver giver = is_key ? GIVEN_BY_KEY : GIVEN_BY_VALUE;
	Typing typing = document->typing;
	bool is_plain = !self->options->is_debezium && self->options->timestamp_unit == 0;
	const Shape *shape =
		avro_has_fields(document->type) ?
			shape_find(document->schema, document->type, self->matcher, self->reader) :
			NULL;
	Record record = record_create();
	const char *fault = NULL;

	self->is_key = is_key;
	self->shape = typing == TYPING_AVRO ? shape : NULL;
	if (!json_split(document->json.json, document->json.json_length, &record, name_field, self,
					NULL))
		return document_explain(&document->json);
	for (int i = 0; i < record.count && fault == NULL; i++)
	{
		Field *field = &record.fields[i];
		int column = field->column;
		const AvroType *type;

		if (column < 0 || (is_key && self->givers[column] == GIVEN_BY_VALUE))
			continue;
		if (self->givers[column] == giver)
			return psprintf("%s is given twice", column_name(self, column));
		self->givers[column] = giver;
		type = shape ? shape->types[column] : NULL;
		fault = is_plain && (type == NULL || type->logical.kind != LOGICAL_JSON) ?
					store(self, column, field) :
					put_typed(self, column, field, typing, type);
	}
	return fault;
}

/* Put all of a value of Avro in the one column for it. */
const char *
filler_put_whole(Filler *self, const Document *document)
{
	Field field = document->json;

	if (self->value_column < 0)
		return "it is not a record, and there is no column named value";
	self->givers[self->value_column] = GIVEN_BY_VALUE;
	return put_typed(self, self->value_column, &field, TYPING_AVRO, document->type);
}

/* Put UTF-8 in the first column. */
const char *
filler_put_text(Filler *self, Slice text)
{
	const char *fault = self->is_wanted[0] ? utf8_to_server(&text.data, &text.length) : NULL;

	return fault ? psprintf("it %s", fault) :
				   store(self, 0, &(Field){FIELD_TEXT, .value = text.data, .length = text.length});
}

const char *
filler_put_defaults(Filler *self)
{
	const char *fault = NULL;

	for (int i = 0; i < self->width && fault == NULL; i++)
	{
		if (self->givers[i] == GIVEN_BY_NONE && self->reader[i].fallback.json != NULL)
			fault = store(self, i, &self->reader[i].fallback);
	}
	return fault;
}

/* The names of the columns that had Debezium's placeholder, in their order. */
List *
filler_unchanged(const Filler *self)
{
	List *names = NIL;

	for (int column = -1; (column = bms_next_member(self->unchanged, column)) >= 0;)
		names = lappend(names, column_name(self, column));
	return names;
}
