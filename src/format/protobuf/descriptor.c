/*
 * Reading the descriptors that protoc makes of a schema.
 *
 * The first pass declares all types, and the second links each field to the type that it names.
 * protoc has checked the schema, so names are ASCII identifiers and references are full names.
 * What the decoder's safety rests on is checked again all the same.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/protobuf/descriptor.h"
#include "format/protobuf/scalar.h"
#include "format/protobuf/wellknown.h"
#include "format/protobuf/write.h"
#include "format/value/bounds.h"
#include "util/compat.h"

/* The numbers of the fields of DescriptorProto, MessageOptions and so on. */
#define ANY_NAME 1
#define MESSAGE_FIELD 2
#define MESSAGE_NESTED 3
#define MESSAGE_ENUM 4
#define MESSAGE_OPTIONS 7
#define OPTION_MAP_ENTRY 7
#define MEMBER_NUMBER 3
#define MEMBER_LABEL 4
#define MEMBER_TYPE 5
#define MEMBER_TYPE_NAME 6
#define MEMBER_DEFAULT 7
#define MEMBER_ONEOF 9
#define MEMBER_PROTO3_OPTIONAL 17
#define ENUM_VALUE 2
#define ENUM_VALUE_NUMBER 2

#define LABEL_REQUIRED 2
#define LABEL_REPEATED 3

#define DAMAGED "its descriptors are damaged"

/* A field between the two passes. */
typedef struct Unlinked
{
	const ProtoMessage *owner;
	ProtoField *field;
	Slice descriptor;
	bool has_presence; /* it is null if it is absent and states no default */
} Unlinked;

typedef struct Reader
{
	List *types; /* the SchemaTypes of all messages and enums, sorted by name for the second pass */
	List *unlinked;
	bool is_proto3; /* the file being read is */
	const char *fault;
} Reader;

static bool
refuse(Reader *self, const char *fault)
{
	self->fault = self->fault ? self->fault : fault;
	return false;
}

/* Take the next field that has this number. */
static bool
next_of(WireInput *input, int number, WireField *field)
{
	CHECK_FOR_INTERRUPTS();
	while (wire_next(input, field))
	{
		if (field->number == number)
			return true;
	}
	return false;
}

/* The field of a descriptor, with the number 0 and no data if it has none. */
static WireField
member(Slice descriptor, int number)
{
	WireInput input = wire_open(descriptor);
	WireField field;

	return next_of(&input, number, &field) ? field : (WireField){.bytes = {""}};
}

static char *
member_text(Slice descriptor, int number)
{
	Slice bytes = member(descriptor, number).bytes;

	return pnstrdup(bytes.data, bytes.length);
}

static int
count_members(Slice descriptor, int number)
{
	WireInput input = wire_open(descriptor);
	WireField field;
	int count = 0;

	while (next_of(&input, number, &field))
		count++;
	return count;
}

static int
compare_numbers(const void *a, const void *b)
{
	const ProtoNumber *left = a;
	const ProtoNumber *right = b;

	if (left->number != right->number)
		return left->number < right->number ? -1 : 1;
	return left->position - right->position;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(((const SchemaType *) lfirst(a))->name, ((const SchemaType *) lfirst(b))->name);
}

static bool
declare_type(Reader *self, SchemaType *type, Slice descriptor, const char *scope)
{
	char *name = member_text(descriptor, ANY_NAME);

	type->name = *scope != '\0' ? psprintf("%s.%s", scope, name) : name;
	self->types = lappend(self->types, type);
	return strlen(type->name) <= MAX_TYPE_NAME_BYTES ||
		   refuse(self, psprintf("a type's name is longer than the limit of %d bytes",
								 MAX_TYPE_NAME_BYTES));
}

static bool
declare_enum(Reader *self, Slice descriptor, const char *scope)
{
	ProtoEnum *enumeration = palloc0(sizeof(ProtoEnum));
	WireInput input = wire_open(descriptor);
	int count = count_members(descriptor, ENUM_VALUE);
	WireField value;

	enumeration->type.kind = SCHEMA_ENUM;
	enumeration->numbers = palloc(sizeof(ProtoNumber) * count);
	for (int i = 0; next_of(&input, ENUM_VALUE, &value); i++)
	{
		enumeration->numbers[i] =
			(ProtoNumber){(int32) member(value.bytes, ENUM_VALUE_NUMBER).bits, i};
		enumeration->type.members =
			lappend(enumeration->type.members, member_text(value.bytes, ANY_NAME));
	}
	qsort(enumeration->numbers, count, sizeof(ProtoNumber), compare_numbers);
	return count > 0 ? declare_type(self, &enumeration->type, descriptor, scope) :
					   refuse(self, DAMAGED);
}

static bool
declare_field(Reader *self, ProtoMessage *message, ProtoField *field, Slice descriptor)
{
	Unlinked *unlinked = palloc(sizeof(Unlinked));
	uint64 label = member(descriptor, MEMBER_LABEL).bits;
	uint64 kind = member(descriptor, MEMBER_TYPE).bits;
	WireField oneof = member(descriptor, MEMBER_ONEOF);

	if (kind < PROTO_DOUBLE || kind > PROTO_SINT64 || oneof.bits >= (uint64) message->field_count)
		return refuse(self, DAMAGED);
	field->shared.name = member_text(descriptor, ANY_NAME);
	field->shared.label = psprintf("\"%s\":", field->shared.name);
	field->shared.label_length = (int) strlen(field->shared.label);
	field->shared.number = (int32) member(descriptor, MEMBER_NUMBER).bits;
	field->shared.default_value.kind = FIELD_NULL;
	field->kind = (ProtoKind) kind;
	field->is_repeated = label == LABEL_REPEATED;
	field->is_required = label == LABEL_REQUIRED;
	field->absent.type = &scalar_null;

	/* An optional field of proto3 is in a oneof of its own, which the decoder need not know. */
	field->oneof = -1;
	if (oneof.number != 0 && member(descriptor, MEMBER_PROTO3_OPTIONAL).bits == 0)
		field->oneof = (int) oneof.bits;
	message->oneof_count = Max(message->oneof_count, field->oneof + 1);
	message->record.members = lappend(message->record.members, &field->shared);

	*unlinked = (Unlinked){message, field, descriptor, !self->is_proto3 || oneof.number != 0};
	if (message->is_map_entry)
		unlinked->has_presence = false;
	self->unlinked = lappend(self->unlinked, unlinked);
	return true;
}

static bool
declare_fields(Reader *self, ProtoMessage *message, Slice descriptor)
{
	WireInput input = wire_open(descriptor);
	WireField field;

	message->field_count = count_members(descriptor, MESSAGE_FIELD);
	message->fields = palloc0(sizeof(ProtoField) * message->field_count);
	message->numbers = palloc(sizeof(ProtoNumber) * message->field_count);
	for (int i = 0; next_of(&input, MESSAGE_FIELD, &field); i++)
	{
		if (!declare_field(self, message, &message->fields[i], field.bytes))
			return false;
		message->numbers[i] = (ProtoNumber){message->fields[i].shared.number, i};
	}
	qsort(message->numbers, message->field_count, sizeof(ProtoNumber), compare_numbers);
	message->well_known = well_known_find(message);
	return !message->is_map_entry || message->field_count == 2 || refuse(self, DAMAGED);
}

/* Declare the enums and messages of a file or a message, and list the messages. */
static bool
declare_scope(Reader *self, Slice descriptor, bool is_file, const char *scope, List **messages)
{
	WireInput input = wire_open(descriptor);
	WireField field;

	/* The limit on the length of names also bounds this recursion. */
	check_stack_depth();
	while (wire_next(&input, &field))
	{
		ProtoMessage *message;

		if (field.number == (is_file ? FILE_ENUM : MESSAGE_ENUM) &&
			!declare_enum(self, field.bytes, scope))
			return false;
		if (field.number != (is_file ? FILE_MESSAGE : MESSAGE_NESTED))
			continue;
		message = palloc0(sizeof(ProtoMessage));
		message->record.kind = SCHEMA_RECORD;
		message->is_map_entry =
			member(member(field.bytes, MESSAGE_OPTIONS).bytes, OPTION_MAP_ENTRY).bits != 0;
		*messages = lappend(*messages, message);
		if (!declare_type(self, &message->record, field.bytes, scope) ||
			!declare_fields(self, message, field.bytes) ||
			!declare_scope(self, field.bytes, false, message->record.name, &message->nested))
			return false;
	}
	return input.fault == NULL || refuse(self, DAMAGED);
}

static bool
declare_file(Reader *self, Slice descriptor, List **messages)
{
	const char *syntax = member_text(descriptor, FILE_SYNTAX);

	self->is_proto3 = strcmp(syntax, "proto3") == 0;
	if (!self->is_proto3 && *syntax != '\0' && strcmp(syntax, "proto2") != 0)
		return refuse(self, "it uses editions, and only proto2 and proto3 are supported");
	*messages = NIL;
	return declare_scope(self, descriptor, true, member_text(descriptor, FILE_PACKAGE), messages);
}

/* Find a type of this kind by the name that a field gives, which starts with a dot; or NULL. */
static SchemaType *
find_type(const Reader *self, const char *name, SchemaKind kind)
{
	int low = 0;
	int high = *name == '.' ? list_length(self->types) : 0;

	while (low < high)
	{
		int middle = (low + high) / 2;
		SchemaType *type = list_nth(self->types, middle);
		int order = strcmp(type->name, name + 1);

		if (order == 0)
			return type->kind == kind ? type : NULL;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

/* Is it the name of the outer type, or of one that is nested in that? */
static bool
is_within(const char *name, const char *outer)
{
	size_t length = strlen(outer);

	return strncmp(name, outer, length) == 0 && (name[length] == '\0' || name[length] == '.');
}

static bool
link_field(Reader *self, const Unlinked *unlinked)
{
	ProtoField *field = unlinked->field;
	const char *name = member_text(unlinked->descriptor, MEMBER_TYPE_NAME);

	if (field->kind == PROTO_ENUM)
	{
		field->enumeration = (const ProtoEnum *) find_type(self, name, SCHEMA_ENUM);
		return field->enumeration != NULL || refuse(self, DAMAGED);
	}
	if (field->kind == PROTO_MESSAGE || field->kind == PROTO_GROUP)
	{
		ProtoMessage *message = (ProtoMessage *) find_type(self, name, SCHEMA_RECORD);

		if (message == NULL)
			return refuse(self, DAMAGED);
		message->is_part |= !is_within(unlinked->owner->record.name, message->record.name);
		field->message = message;
	}
	return true;
}

/* The type of one value of a field. */
static const SchemaType *
element_type(const ProtoField *field)
{
	if (field->message == NULL)
		return scalar_schema_type(field);
	return field->message->well_known ? well_known_type(field->message) : &field->message->record;
}

/* Give a field its type, its value when absent, and its default as a reader's field. */
static bool
complete_field(Reader *self, const Unlinked *unlinked)
{
	ProtoField *field = unlinked->field;
	WireField stated = member(unlinked->descriptor, MEMBER_DEFAULT);
	const SchemaType *type = element_type(field);

	if (field->is_repeated)
	{
		SchemaType *collection = palloc(sizeof(SchemaType));
		bool is_map = field->message != NULL && field->message->is_map_entry;

		if (is_map)
			type = element_type(&field->message->fields[1]);
		*collection = (SchemaType){is_map ? SCHEMA_MAP : SCHEMA_ARRAY,
								   .items = unconstify(SchemaType *, type)};
		type = field->absent.type = collection;
	}
	else if (field->message == NULL && field->oneof < 0 &&
			 (stated.number != 0 || !unlinked->has_presence) &&
			 !scalar_set_default(field, stated.number != 0 ? &stated.bytes : NULL))
		return refuse(self, psprintf("field %s has an invalid default", field->shared.name));
	field->shared.type = unconstify(SchemaType *, type);
	if (field->absent.type != &scalar_null)
		protobuf_write_default(&field->absent, &field->shared.default_value);
	return true;
}

/*
 * Read a FileDescriptorSet, and list the top-level message types of its last file, which is the one
 * that imports the others.  Return NULL, or a phrase that says what is wrong.  The result does not
 * point into the set.
 */
const char *
descriptor_read(Slice set, List **messages)
{
	Reader self = {0};
	WireInput input = wire_open(set);
	WireField file;

	*messages = NIL;
	while (next_of(&input, SET_FILE, &file))
	{
		if (!declare_file(&self, file.bytes, messages))
			return self.fault;
	}
	if (input.fault != NULL)
		return DAMAGED;
	list_sort(self.types, compare_names);
	foreach_ptr(Unlinked, unlinked, self.unlinked)
	{
		if (!link_field(&self, unlinked))
			return self.fault;
	}

	/* Scalars come first, since a wrapper has the type of the one in it. */
	foreach_ptr(Unlinked, unlinked, self.unlinked)
	{
		if (unlinked->field->message == NULL && !complete_field(&self, unlinked))
			return self.fault;
	}
	foreach_ptr(Unlinked, unlinked, self.unlinked)
	{
		if (unlinked->field->message != NULL)
			(void) complete_field(&self, unlinked);
	}
	return *messages == NIL ? "it declares no message type" : NULL;
}
