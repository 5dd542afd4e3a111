/*
 * Filling a row's own columns from the fields of a message.
 *
 * A column is filled by the first that gives it, even as a null: the value, the key, or a default.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/typcache.h"

#include "format/debezium/envelope.h"
#include "format/debezium/placeholder.h"
#include "format/document/translate.h"
#include "format/message/adapt.h"
#include "format/message/filler.h"
#include "format/message/shape.h"
#include "format/value/decimal.h"
#include "format/value/json.h"
#include "format/value/utf8.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"

/* Matching a name is slow, so results are cached: by name, and by position in the object. */
#define MAX_KNOWN_NAMES 10000
#define KNOWN_POSITIONS 2048

/* A longer name matches no column. */
#define MAX_NAME_BYTES 2048

typedef enum Origin
{
	GIVEN_BY_NONE,
	GIVEN_BY_VALUE,
	GIVEN_BY_KEY
} Origin;

typedef struct KnownName
{
	char name[NAMEDATALEN];
	int length;
	int column;
	bool is_ordinary; /* name_any_field() has no rule for it */
} KnownName;

struct Filler
{
	const MessageOptions *options;
	Schemas *schemas;
	TupleTableSlot *row;
	int width;
	const bool *is_wanted;
	Converter **converters;
	Adapter **adapters;
	bool *takes_plain; /* the column converts plain JSON as it stands */
	Matcher *matcher;
	ReaderField *reader;
	int value_column; /* or -1 */
	int key_column;	  /* or -1 */
	HTAB *names;
	const KnownName *name_at[KNOWN_POSITIONS];

	bool lists_strays;

	/* Of the message. */
	List *strays;
	uint8 *origins;
	int given_by_value; /* how many columns */
	int given_by_key;
	Bitmapset *unchanged;
	bool has_stray_row; /* a field "before" or "after" matches no column */
	bool is_marked_deleted;

	/* Of the document. */
	bool is_key;
	int mark_position; /* of the field DELETED_FIELD, or -1 */
};

/* The arguments must last as long as the filler. */
Filler *
filler_create(const MessageOptions *options, Schemas *schemas, TupleTableSlot *row, int width,
			  const bool *is_wanted)
{
	Filler *self = palloc0(sizeof(Filler));
	TupleDesc desc = row->tts_tupleDescriptor;
	HASHCTL control = {.keysize = NAMEDATALEN,
					   .entrysize = sizeof(KnownName),
					   .hcxt = CurrentMemoryContext};

	self->options = options;
	self->schemas = schemas;
	self->row = row;
	self->width = width;
	self->is_wanted = is_wanted;
	self->converters = palloc(sizeof(Converter *) * width);
	self->adapters = palloc(sizeof(Adapter *) * width);
	self->takes_plain = palloc(sizeof(bool) * width);
	for (int i = 0; i < width; i++)
	{
		self->converters[i] = converter_create(TupleDescAttr(desc, i)->atttypid,
											   TupleDescAttr(desc, i)->atttypmod, &options->text);
		self->adapters[i] = adapter_create(self->converters[i]);
		self->takes_plain[i] = !adapter_is_needed(self->adapters[i], options);
	}
	self->key_column = message_key_column(options, desc, width);
	self->matcher = matcher_create(list_truncate(column_names(desc), width));
	self->reader = shape_parse_reader(options->reader, self->matcher);
	self->value_column = matcher_find(self->matcher, VALUE_COLUMN, (int) strlen(VALUE_COLUMN));
	self->names =
		hash_create("dlt field names", 64, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	self->origins = palloc(width);
	return self;
}

void
filler_begin(Filler *self)
{
	memset(self->row->tts_isnull, true, sizeof(bool) * self->width);
	memset(self->origins, GIVEN_BY_NONE, self->width);
	self->given_by_value = self->given_by_key = 0;
	self->unchanged = NULL;
	self->strays = NIL;
	self->has_stray_row = self->is_marked_deleted = false;
}

static inline bool
is_name(const char *name, int length, const char *other)
{
	return length == (int) strlen(other) && memcmp(name, other, length) == 0;
}

/* Find the column for a member's name, or -1, through the caches. */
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
		known->is_ordinary = !is_name(name, length, "after") && !is_name(name, length, "before") &&
							 !is_name(name, length, DELETED_FIELD) &&
							 !is_name(name, length, RECORD_FIELD);
	}
	if (position < KNOWN_POSITIONS && !self->is_key && known->is_ordinary)
		self->name_at[position] = known;
	return known->column;
}

static pg_noinline void
name_any_field(Filler *self, Field *field, int position, const char *name, int length)
{
	if (self->is_key && is_name(name, length, RECORD_FIELD))
		field->column = -1;
	else
		field->column = match_name(self, position, name, length);

	if (field->column < 0 && (is_name(name, length, "after") || is_name(name, length, "before")))
		self->has_stray_row = true;
	else if (is_name(name, length, DELETED_FIELD))
		self->mark_position = position;
}

/* Most messages have the same name in each place as the message before. */
static void
name_field(Field *field, int position, const char *name, int length, void *arg)
{
	Filler *self = arg;
	const KnownName *known = position < KNOWN_POSITIONS ? self->name_at[position] : NULL;

	if (known != NULL && known->length == length && memcmp(known->name, name, length) == 0)
		field->column = known->column;
	else
		name_any_field(self, field, position, name, length);
	if (field->column < 0 && self->lists_strays)
		field->name = pnstrdup(name, length);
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

/* Would a value that does not fit do so with the option round_to_microseconds? */
static bool
fits_if_rounded(const Converter *converter, const Field *field)
{
	Converter rounding = *converter;
	Datum value;

	rounding.rounds_to_micros = true;
	return convert_field(&rounding, field, rounding.stated, &value) == FIT_VALUE;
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
	if (fit == FIT_NONE && fits_if_rounded(converter, field))
		return psprintf("%s has digits below a microsecond, which need round_to_microseconds",
						column_name(self, column));
	if (fit == FIT_IN_DOUBT)
		return psprintf("%s is ambiguous without date_format", column_name(self, column));
	return fit == FIT_NONE ? describe_misfit(self, column) : NULL;
}

static bool
is_placeholder(const Filler *self, int column, const Field *field, const SchemaType *type)
{
	/* In a json column the placeholder is a string, so a large object need not be taken apart. */
	if (field->kind == FIELD_NESTED && !self->options->is_debezium &&
		self->converters[column]->family == FAMILY_JSON)
		return false;
	return placeholder_matches(field, type);
}

/*
 * Note a column that has Debezium's placeholder.  Without an envelope that is a fault: there is no
 * column _unchanged, and a null would wipe out the value.
 */
static const char *
put_unchanged(Filler *self, int column)
{
	if (self->options->is_debezium)
		self->unchanged = bms_add_member(self->unchanged, column);
	else if (self->is_wanted[column])
		return psprintf("%s is an unchanged value of Debezium's, which needs envelope => "
						"'debezium_flat'",
						column_name(self, column));
	return NULL;
}

/* Like put(), for a field that may have to be rewritten for its column first; see adapt.c. */
static const char *
put_adapted(Filler *self, int column, Field *field, const Document *document,
			const SchemaType *type)
{
	Adapting state = {self->options, document->event};
	Typing typing = document->typing;
	bool is_nested = field->kind == FIELD_NESTED;

	if (!self->is_wanted[column] && !(is_nested && self->options->is_debezium))
		return NULL;
	if ((typing == TYPING_CONNECT && type != NULL && !translate_field(type, field)) ||
		!adapt_field(self->adapters[column], &state, typing, type, field))
	{
		if (!self->is_wanted[column])
			return NULL;
		return state.doubt ? psprintf("%s %s", column_name(self, column), state.doubt) :
							 describe_misfit(self, column);
	}

	/* An array of decimals shows the placeholder only now. */
	if (is_nested && typing != TYPING_DECODED && self->options->is_debezium &&
		is_placeholder(self, column, field, type))
		return put_unchanged(self, column);
	return store(self, column, field);
}

/*
 * Put a field of JSON in its column.  The type is the one that the document's schema gives it, or
 * NULL.
 */
static inline const char *
put(Filler *self, int column, Field *field, const Document *document, const SchemaType *type)
{
	if (placeholder_may_match(field) && is_placeholder(self, column, field, type))
		return put_unchanged(self, column);
	if (self->takes_plain[column] &&
		(document->typing == TYPING_PLAIN || field->kind == FIELD_NUMBER) &&
		(type == NULL || type->logical.kind == LOGICAL_NONE))
		return store(self, column, field);
	return put_adapted(self, column, field, document, type);
}

static const char *
put_typed_as_json(Filler *self, int column, const TypedValue *value, const Document *document,
				  const SchemaType *type)
{
	Field field = document_value_as_json(document, value);

	return put(self, column, &field, document, type);
}

#ifdef USE_ASSERT_CHECKING
/* Would the value's JSON give the column the Datum that it has? */
static bool
agrees_with_json(Filler *self, int column, const TypedValue *value, const Document *document,
				 const SchemaType *type)
{
	Form_pg_attribute attribute = TupleDescAttr(self->row->tts_tupleDescriptor, column);
	Datum direct = self->row->tts_values[column];

	self->row->tts_isnull[column] = true;
	return put_typed_as_json(self, column, value, document, type) == NULL &&
		   !self->row->tts_isnull[column] &&
		   datum_image_eq(direct, self->row->tts_values[column], attribute->attbyval,
						  attribute->attlen);
}
#endif

/* Set the column's Datum without going through JSON, or return false; see typed.c. */
static inline bool
convert_typed(Filler *self, int column, const TypedValue *value, const Document *document,
			  const SchemaType *type)
{
	Converter *converter = self->converters[column];
	Datum *result = &self->row->tts_values[column];
	const TypedValue *elements;
	int count;

	/* In a union of several types, a string that holds JSON is not unwrapped. */
	if (type != value->type &&
		(type == NULL || type->kind != SCHEMA_UNION || value->type->logical.kind == LOGICAL_JSON))
		return false;
	if (value->type->kind != SCHEMA_ARRAY)
		return !placeholder_may_be(value) && typed_to_datum(converter, value, result);
	if (converter->element == NULL)
		return false;
	elements = document->format->split(value, &count);
	return elements != NULL && !placeholder_may_be_array(elements, count) &&
		   typed_to_array(converter, elements, count, result);
}

/* Like put(), for a value of a typed document. */
static const char *
put_typed(Filler *self, int column, const TypedValue *value, const Document *document,
		  const SchemaType *type)
{
	if (!self->is_wanted[column])
	{
		/* The column may still have to be listed in _unchanged. */
		if (self->options->is_debezium && placeholder_may_be(value))
			return put_typed_as_json(self, column, value, document, type);
		return NULL;
	}
	if (value->type->kind == SCHEMA_NULL)
	{
		self->row->tts_isnull[column] = true;
		return NULL;
	}
	if (!convert_typed(self, column, value, document, type))
		return put_typed_as_json(self, column, value, document, type);
	Assert(agrees_with_json(self, column, value, document, type));
	self->row->tts_isnull[column] = false;
	return NULL;
}

/* Put all of a document that has been read in one column. */
static const char *
put_document(Filler *self, int column, const Document *document)
{
	Field field = document->json;

	if (document_is_typed(document))
		return put_typed(self, column, &document->typed, document, document->type);
	return put(self, column, &field, document, document->type);
}

/*
 * Read the mark that Debezium puts on a flat row.  Its name also matches a column "deleted", which
 * it fills only if the row has no field of its own for that.
 */
static void
read_mark(Filler *self, Record *record)
{
	Field *mark = &record->fields[self->mark_position];

	self->is_marked_deleted = field_is(mark, "true");
	for (int i = 0; i < record->count; i++)
	{
		if (i != self->mark_position && record->fields[i].column == mark->column)
			mark->column = -1;
	}
}

/* Make a field for each member of a typed record.  Each has only its column, except for the mark.
 */
static void
list_members(Filler *self, const Document *document, const TypedValue *members, const Shape *shape,
			 Record *record)
{
	self->has_stray_row |= shape->has_stray_row;
	self->mark_position = shape->mark_position;
	for (int i = 0; i < list_length(shape->record->members); i++)
	{
		Field *field = record_add_field(record);

		if (i == shape->mark_position)
			*field = document_value_as_json(document, &members[i]);
		field->column = shape->columns[i];
	}
}

static void
add_stray(Filler *self, Stray stray)
{
	Stray *copy = palloc(sizeof(Stray));

	*copy = stray;
	self->strays = lappend(self->strays, copy);
}

/* List the fields that no column takes, and after a fault the others too.  The shape may be NULL.
 */
static void
list_strays(Filler *self, const Shape *shape, const Record *json, bool has_fault)
{
	foreach_ptr(SchemaField, member, shape != NULL ? shape->record->members : NIL)
	{
		int position = foreach_current_index(member);
		int column = shape->columns[position];

		if (position != shape->mark_position && (column < 0 || has_fault))
			add_stray(self, (Stray){member->name, column, shape->record, member});
	}
	for (int i = 0; json != NULL && i < json->count; i++)
	{
		const Field *field = &json->fields[i];

		if (field->kind == FIELD_NULL || i == self->mark_position)
			continue;
		if (field->column >= 0 && has_fault &&
			(shape == NULL || shape->types[field->column] == NULL))
			add_stray(self, (Stray){NULL, field->column, .value = *field});
		else if (field->column < 0 &&
				 (shape == NULL || type_of_field(shape->record, field->name) == NULL))
			add_stray(self, (Stray){field->name, -1, .value = *field});
	}
}

/* Fill columns from the members of an object.  Call in a short-lived memory context. */
const char *
filler_put_fields(Filler *self, const Document *document)
{
	bool is_key = document->is_key;
	Origin origin = is_key ? GIVEN_BY_KEY : GIVEN_BY_VALUE;
	int *given = is_key ? &self->given_by_key : &self->given_by_value;
	const TypedValue *members = NULL;
	const Shape *shape = NULL;
	Record record = record_create();
	const char *fault = NULL;
	bool has_stray = false;

	self->is_key = is_key;
	self->mark_position = -1;
	if (type_has_fields(document->type))
	{
		/* Debezium's fields are numbered by position, which a dropped column changes. */
		shape = shape_find(document, self->schemas, self->matcher, self->reader,
						   !self->options->is_debezium);
		members = document_members(document);
		if (shape->meant != NULL && !is_key)
			return psprintf("it is of type %s and the columns are of %s, which needs the option "
							"record",
							document->type->name, shape->meant);
	}
	if (members != NULL)
	{
		Assert(document->typed.type == shape->record);
		list_members(self, document, members, shape, &record);
	}
	else
	{
		Field json = document_json(document);

		if (!json_split(json.json, json.json_length, &record, name_field, self, NULL))
			return document_explain(document);
	}
	if (self->mark_position >= 0 && !is_key && document->event == NULL)
		read_mark(self, &record);

	for (int i = 0; i < record.count && fault == NULL; i++)
	{
		int column = record.fields[i].column;
		const SchemaType *type;

		has_stray |= column < 0;
		if (column < 0 || (is_key && self->origins[column] == GIVEN_BY_VALUE))
			continue;
		if (self->origins[column] == origin)
			return psprintf("%s is given twice", column_name(self, column));
		self->origins[column] = origin;
		(*given)++;
		type = shape ? shape->types[column] : NULL;
		if (members != NULL)
			fault = put_typed(self, column, &members[i], document, type);
		else
			fault = put(self, column, &record.fields[i], document, type);
		if (self->options->ignores_misfits)
			fault = NULL;
	}

	/* A record that has none of the columns is of something else. */
	if (self->lists_strays && (has_stray || fault != NULL) && !is_key && *given > 0)
		list_strays(self, shape, members == NULL ? &record : NULL, fault != NULL);
	return fault;
}

void
filler_list_strays(Filler *self, bool is_on)
{
	self->lists_strays = is_on;
}

/* Return and forget the message's Strays, which last as long as the context that it was put in. */
List *
filler_take_strays(Filler *self)
{
	List *strays = self->strays;

	self->strays = NIL;
	return strays;
}

/* Put all of a value that has a schema, but no fields, in the one column for it. */
const char *
filler_put_whole(Filler *self, const Document *document)
{
	if (self->value_column < 0)
		return "it is not a record, and there is no column named value";
	self->origins[self->value_column] = GIVEN_BY_VALUE;
	self->given_by_value = 1;
	return put_document(self, self->value_column, document);
}

/* An integer or a UUID, as Kafka's serializers write them; or the bytes themselves. */
static const char *
read_binary_key(const Filler *self, Slice key, Field *field)
{
	const Converter *converter = self->converters[self->key_column];
	Logical logical = {converter->type == UUIDOID ? LOGICAL_UUID : LOGICAL_NONE};
	StringInfoData json;

	initStringInfo(&json);
	if (converter->family == FAMILY_INTEGER)
	{
		if (key.length != sizeof(int16) && key.length != sizeof(int32) &&
			key.length != sizeof(int64))
			return describe_misfit(self, self->key_column);
		(void) decimal_to_text(&json, key.data, key.length, 0);
	}
	else
		(void) logical_put_bytes(&json, &logical, key.data, key.length);
	json_set_field(field, json.data, json.len);
	return NULL;
}

static const char *
put_plain_key(Filler *self, const Document *key, Slice bytes)
{
	const Converter *converter = self->converters[self->key_column];
	const MessageFormatRoutine *format = self->options->key_format;
	bool is_binary = format != NULL && format->value_type == BYTEAOID;
	Field field = {FIELD_NULL};
	const char *fault;

	if (document_is_typed(key) || key->json.json != NULL)
		return put_document(self, self->key_column, key);
	if (converter->type == BYTEAOID ||
		(is_binary && (converter->family == FAMILY_INTEGER || converter->type == UUIDOID)))
		fault = read_binary_key(self, bytes, &field);
	else if ((fault = utf8_to_server(&bytes.data, &bytes.length)) != NULL)
		return psprintf("it %s", fault);
	else
		field = (Field){FIELD_TEXT, .value = bytes.data, .length = bytes.length};
	return fault ? fault : store(self, self->key_column, &field);
}

/*
 * Put a key that has no fields in key_column.  The document is unread unless the bytes were
 * decoded.  The value must agree with the key, or the key's tombstone would miss the row.
 */
const char *
filler_put_key(Filler *self, const Document *key, Slice bytes)
{
	int column = self->key_column;
	Form_pg_attribute attribute = TupleDescAttr(self->row->tts_tupleDescriptor, column);
	bool has_value = !self->row->tts_isnull[column];
	Datum value = self->row->tts_values[column];
	const char *fault = put_plain_key(self, key, bytes);
	TypeCacheEntry *type;

	if (self->origins[column] == GIVEN_BY_NONE)
	{
		self->origins[column] = GIVEN_BY_KEY;
		self->given_by_key = 1;
	}
	if (fault != NULL || !has_value)
		return fault;
	type = lookup_type_cache(attribute->atttypid, TYPECACHE_EQ_OPR_FINFO);
	if (self->row->tts_isnull[column] ||
		(OidIsValid(type->eq_opr) &&
		 !DatumGetBool(FunctionCall2Coll(&type->eq_opr_finfo, attribute->attcollation, value,
										 self->row->tts_values[column]))))
		return psprintf("%s differs from that in its value", column_name(self, column));
	return NULL;
}

/*
 * Refuse a message whose value has filled no column, unless its key has filled them all.  Call once
 * both have been put.
 */
const char *
filler_check_match(const Filler *self, const Document *value)
{
	bool is_full = self->given_by_value + self->given_by_key == self->width;

	if (self->has_stray_row && (!is_full || self->given_by_value == 0) && value->event == NULL)
	{
		Field json = document_json(value);

		if (envelope_is_event(&json))
			return "it is a change event, which needs envelope => 'debezium'";
	}

	/* Such a field has no name, so it may be the very one that a column is left without. */
	if (!is_full && typed_has_unknown_fields(&value->typed))
		return "it has a field that is not in its schema, and a column has none";
	return is_full || self->given_by_value > 0 ? NULL : "it has no field that matches a column";
}

/* Had the key a field for the column, even one that was null? */
bool
filler_is_given_by_key(const Filler *self, int column)
{
	return self->origins[column] == GIVEN_BY_KEY;
}

/* Had the value Debezium's mark of a deleted row? */
bool
filler_is_marked_deleted(const Filler *self)
{
	return self->is_marked_deleted;
}

/* Put UTF-8 in the first column. */
const char *
filler_put_text(Filler *self, Slice text)
{
	const char *fault = self->is_wanted[0] ? utf8_to_server(&text.data, &text.length) : NULL;

	return fault ? psprintf("it %s", fault) :
				   store(self, 0, &(Field){FIELD_TEXT, .value = text.data, .length = text.length});
}

/*
 * Give the reader's defaults to the columns that no field was for, as Avro's schema resolution
 * does.  Protobuf's zeros are only for rows of the type that has the field.
 */
const char *
filler_put_defaults(Filler *self, const SchemaType *row)
{
	const char *fault = NULL;

	for (int i = 0; i < self->width && fault == NULL; i++)
	{
		const char *record = self->reader[i].record;

		if (self->origins[i] == GIVEN_BY_NONE && self->reader[i].default_value.json != NULL &&
			(record == NULL || string_equal(record, row->name)))
		{
			Field field = self->reader[i].default_value;

			fault = put_adapted(self, i, &field, &(Document){.typing = TYPING_DECODED}, NULL);
		}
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
