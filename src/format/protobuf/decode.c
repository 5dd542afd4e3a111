/*
 * Decoding a Protobuf message.
 *
 * Fields come in any order and any number of times, so a message is decoded to a tree, in two
 * passes.  The first merges each field into the tree: a later scalar or member of a oneof replaces
 * an earlier one, messages are merged, and repeated fields grow.  The second finishes what is left,
 * with defaults, checks and conversions.  Until then, a field that has not come has no type.
 *
 * The bytes are not trusted.  Memory is bounded by a limit on the values in the tree.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/numeric.h"

#include "format/protobuf/decode.h"
#include "format/protobuf/scalar.h"
#include "format/protobuf/wellknown.h"
#include "format/protobuf/write.h"
#include "format/value/bounds.h"

#define FIRST_ROOM 4

typedef struct Decoder
{
	int depth; /* as in JSON */
	int values;
	int64 json_bound; /* on the size of what is finished */
	bool has_known_field;
	const char *fault;
} Decoder;

static bool merge_message(Decoder *self, const ProtoMessage *message, WireInput *input, int group,
						  TypedValue *record);
static bool finish_record(Decoder *self, TypedValue *record);

static bool
refuse(Decoder *self, const char *fault)
{
	self->fault = psprintf(NOT_PROTOBUF "%s", fault);
	return false;
}

static bool
refuse_field(Decoder *self, const ProtoField *field, const char *fault)
{
	return refuse(self, psprintf("field %s %s", field->shared.name, fault));
}

static inline bool
count_values(Decoder *self, int count)
{
	if ((self->values += count) <= MAX_PROTOBUF_VALUES)
		return true;
	self->fault = psprintf("it has more values than the limit of %d", MAX_PROTOBUF_VALUES);
	return false;
}

/* After the fields comes a part for each oneof, whose own parts point to its present member. */
static bool
begin_record(Decoder *self, const ProtoMessage *message, TypedValue *record)
{
	int count = message->field_count + message->oneof_count;

	if (!count_values(self, count))
		return false;
	*record = (TypedValue){&message->record, .parts = palloc0(sizeof(TypedValue) * count),
						   .count = message->field_count};
	return true;
}

/* Add an element without a type to a repeated field, or return NULL.  Its room is a power of 2. */
static TypedValue *
add_element(Decoder *self, const ProtoField *field, TypedValue *array)
{
	int count = array->count;

	if (!count_values(self, 1))
		return NULL;
	if (count == 0)
		*array = (TypedValue){field->shared.type, .parts = palloc(sizeof(TypedValue) * FIRST_ROOM)};
	else if (count >= FIRST_ROOM && (count & (count - 1)) == 0)
		array->parts = repalloc(array->parts, sizeof(TypedValue) * count * 2);
	array->parts[array->count++].type = NULL;
	return &array->parts[count];
}

/* Keep a field that the schema lacks, as it came.  The room for them is a power of 2. */
static void
keep_unknown(TypedValue *record, const char *start, int length)
{
	Slice *kept = &record->bytes;
	uint32 room = pg_nextpower2_32(kept->length + length);
	char *data = unconstify(char *, kept->data);

	if (data == NULL)
		data = palloc(room);
	else if (room > pg_nextpower2_32(kept->length))
		data = repalloc(data, room);
	memcpy(data + kept->length, start, length);
	*kept = (Slice){data, kept->length + length};
}

static inline bool
merge_scalar(Decoder *self, const ProtoField *field, const WireField *wire, TypedValue *value)
{
	return scalar_from_wire(field, wire, value) || refuse_field(self, field, "is out of range");
}

static bool
merge_packed(Decoder *self, const ProtoField *field, Slice bytes, TypedValue *array)
{
	WireInput input = wire_open(bytes);
	WireField wire = {.type = scalar_wire_type(field->kind)};

	while (input.at < input.end)
	{
		TypedValue *element;

		if (!wire_take_value(&input, &wire))
			return refuse(self, input.fault);
		element = add_element(self, field, array);
		if (element == NULL || !merge_scalar(self, field, &wire, element))
			return false;
	}
	return true;
}

/* A group's fields follow in the input, whereas those of a message are in its bytes. */
static bool
merge_submessage(Decoder *self, const ProtoField *field, const WireField *wire, WireInput *input,
				 TypedValue *record)
{
	WireInput inner = wire_open(wire->bytes);
	int levels = 1 + (field->shared.type->kind == SCHEMA_ARRAY);
	bool is_merged;

	check_stack_depth();

	/* The outermost message is a level too, and the innermost may have a repeated field. */
	if ((self->depth += levels) > MAX_JSON_DEPTH - 2)
	{
		self->fault = psprintf("it is nested deeper than the limit of %d levels", MAX_JSON_DEPTH);
		return false;
	}
	if (field->kind == PROTO_GROUP)
		is_merged = merge_message(self, field->message, input, wire->number, record);
	else
		is_merged = merge_message(self, field->message, &inner, 0, record);
	self->depth -= levels;
	return is_merged;
}

static inline bool
merge_field(Decoder *self, const ProtoField *field, const WireField *wire, WireInput *input,
			TypedValue *value)
{
	if (wire->type != scalar_wire_type(field->kind))
	{
		if (field->is_repeated && field->message == NULL && wire->type == WIRE_DELIMITED)
			return merge_packed(self, field, wire->bytes, value);
		return refuse_field(self, field, "is not of the type that its schema gives it");
	}
	if (field->is_repeated && (value = add_element(self, field, value)) == NULL)
		return false;
	if (field->message != NULL)
		return merge_submessage(self, field, wire, input, value);
	return merge_scalar(self, field, wire, value);
}

/* Most types number their fields from 1, in order. */
static inline int
find_field(const ProtoMessage *message, int number)
{
	if (number <= message->field_count && message->fields[number - 1].shared.number == number)
		return number - 1;
	return proto_find_number(message->numbers, message->field_count, number);
}

static void
choose_member(TypedValue *oneof, TypedValue *member)
{
	if (oneof->parts != NULL && oneof->parts != member)
		*oneof->parts = (TypedValue){NULL};
	oneof->parts = member;
}

/* Merge fields up to the end of the input, or if group is not 0, of the group of that number. */
static bool
merge_message(Decoder *self, const ProtoMessage *message, WireInput *input, int group,
			  TypedValue *record)
{
	WireField wire;

	if (record->type == NULL && !begin_record(self, message, record))
		return false;
	for (const char *start = input->at; wire_next(input, &wire); start = input->at)
	{
		int position = find_field(message, wire.number);
		const ProtoField *field;

		CHECK_FOR_INTERRUPTS();
		if (wire.type == WIRE_END_GROUP)
			return wire.number == group || refuse(self, "a group ends out of place");
		if (position < 0)
		{
			if (wire.type == WIRE_START_GROUP && !wire_skip_group(input, wire.number))
				break;
			keep_unknown(record, start, (int) (input->at - start));
			continue;
		}
		field = &message->fields[position];
		self->has_known_field = true;
		if (field->oneof >= 0)
			choose_member(&record->parts[record->count + field->oneof], &record->parts[position]);
		if (!merge_field(self, field, &wire, input, &record->parts[position]))
			return false;
	}
	if (input->fault != NULL)
		return refuse(self, input->fault);
	return group == 0 || refuse(self, WIRE_CUT_SHORT);
}

/* Finish a value that came, and is not repeated or is one element. */
static inline bool
finish_value(Decoder *self, const ProtoField *field, TypedValue *value)
{
	const char *problem;

	self->json_bound += JSON_PER_VALUE + (JSON_PER_BYTE * (int64) value->bytes.length);
	if (field->message != NULL)
	{
		if (!finish_record(self, value))
			return false;
		if (field->message->well_known != NULL)
			well_known_convert(field->message, value);

		/* Zeros may be put in front of a decimal, up to its scale. */
		if (value->type->logical.kind == LOGICAL_VARIABLE_DECIMAL)
			self->json_bound += NUMERIC_MAX_PRECISION;
	}
	else if (field->kind == PROTO_STRING && (problem = scalar_check_string(value)) != NULL)
	{
		self->fault = psprintf("a string in it %s", problem);
		return false;
	}
	return true;
}

/* Any order will do in which equal keys are together.  A uint64 may have either of two types. */
static int
compare_keys(const TypedValue *left, const TypedValue *right)
{
	SchemaKind kind = left->type->kind;
	Slice a = kind == SCHEMA_STRING ? left->encoded : left->bytes;
	Slice b = kind == SCHEMA_STRING ? right->encoded : right->bytes;

	if (a.length != b.length)
		return a.length - b.length;
	if (a.length > 0)
		return memcmp(a.data, b.data, a.length);
	if (kind == SCHEMA_BOOLEAN)
		return (left->integer != 0) - (right->integer != 0);
	return (left->integer > right->integer) - (left->integer < right->integer);
}

static int
compare_entries(const void *a, const void *b, void *arg)
{
	const TypedValue *left = a;
	const TypedValue *right = b;
	int order = compare_keys(left->parts, right->parts);

	return order != 0 ? order : (int) (left->integer - right->integer);
}

/* Keep the last entry of each key.  An entry without a message for its value has an empty one. */
static bool
finish_map(Decoder *self, const ProtoField *field, TypedValue *map)
{
	const ProtoField *of_values = &field->message->fields[1];
	TypedValue *entries = map->parts;
	int kept = 0;

	for (int i = 0; i < map->count; i++)
	{
		TypedValue *value = &entries[i].parts[1];

		if (typed_has_unknown_fields(&entries[i]))
			return refuse_field(self, field, "has an entry with more than a key and a value");
		if (value->type == NULL && of_values->message != NULL &&
			!begin_record(self, of_values->message, value))
			return false;
		if (!finish_record(self, &entries[i]))
			return false;
		entries[i].integer = i;
	}
	qsort_interruptible(entries, map->count, sizeof(TypedValue), compare_entries, NULL);
	for (int i = 0; i < map->count; i++)
	{
		if (i + 1 == map->count || compare_keys(entries[i].parts, entries[i + 1].parts) != 0)
			entries[kept++] = entries[i];
	}
	map->count = kept;
	return true;
}

static inline bool
finish_field(Decoder *self, const ProtoField *field, TypedValue *value)
{
	self->json_bound += field->shared.label_length + JSON_PER_VALUE;
	if (value->type == NULL)
	{
		*value = field->absent;
		self->json_bound += field->shared.default_value.json_length;
		return !field->is_required || refuse_field(self, field, "is required, and is missing");
	}
	if (!field->is_repeated)
		return finish_value(self, field, value);
	if (value->type->kind == SCHEMA_MAP)
		return finish_map(self, field, value);
	for (int i = 0; i < value->count; i++)
	{
		if (!finish_value(self, field, &value->parts[i]))
			return false;
	}
	return true;
}

static bool
finish_record(Decoder *self, TypedValue *record)
{
	const ProtoMessage *message = proto_message_of(record->type);

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < message->field_count; i++)
	{
		if (!finish_field(self, &message->fields[i], &record->parts[i]))
			return false;
	}
	return true;
}

static bool
is_too_large_as_json(const Decoder *self, const TypedValue *record)
{
	StringInfoData json;

	if (self->json_bound + (JSON_PER_BYTE * (int64) record->bytes.length) <=
		MEGABYTES(MAX_DECODED_MB))
		return false;
	initStringInfo(&json);
	protobuf_write_json(record, &json);
	pfree(json.data);
	return json.len > MEGABYTES(MAX_DECODED_MB);
}

/* Set the value to a record, which may point into the bytes; or return what is wrong. */
const char *
protobuf_decode(const ProtoMessage *message, Slice bytes, TypedValue *value)
{
	Decoder self = {0};
	WireInput input = wire_open(bytes);

	value->type = NULL;
	if (!merge_message(&self, message, &input, 0, value) || !finish_record(&self, value))
		return self.fault;

	/* Bytes that are of another type, or no Protobuf at all, would give a row of defaults. */
	if (bytes.length > 0 && !self.has_known_field)
		return "none of its fields is in its schema";
	if (is_too_large_as_json(&self, value))
		return psprintf("it decodes to more than the limit of %d MB", MAX_DECODED_MB);
	return NULL;
}
