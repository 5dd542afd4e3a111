/*
 * The schema of a Parquet file: a tree of groups, with a column of values at each leaf.
 *
 * The footer lists the nodes in preorder.  LogicalTypes.md, in the format's specification, gives
 * the annotations, and the rules for the lists and maps of older writers.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/uuid.h"

#include "format/file/place.h"
#include "format/parquet/schema.h"
#include "format/value/bounds.h"
#include "format/value/decimal.h"
#include "format/value/logical.h"
#include "format/value/utf8.h"

#define UINT64_DIGITS 20

/* clang-format off */
static const Annotation converted_annotations[] = {
	[CONVERTED_UTF8] = {.kind = ANNOTATED_STRING},
	[CONVERTED_MAP] = {.kind = ANNOTATED_MAP},
	[CONVERTED_MAP_KEY_VALUE] = {.kind = ANNOTATED_MAP},
	[CONVERTED_LIST] = {.kind = ANNOTATED_LIST},
	[CONVERTED_ENUM] = {.kind = ANNOTATED_ENUM},
	[CONVERTED_DECIMAL] = {.kind = ANNOTATED_DECIMAL},
	[CONVERTED_DATE] = {.kind = ANNOTATED_DATE},
	[CONVERTED_TIME_MILLIS] = {MILLIS, ANNOTATED_TIME, .is_utc = true},
	[CONVERTED_TIME_MICROS] = {MICROS, ANNOTATED_TIME, .is_utc = true},
	[CONVERTED_TIMESTAMP_MILLIS] = {MILLIS, ANNOTATED_TIMESTAMP, .is_utc = true},
	[CONVERTED_TIMESTAMP_MICROS] = {MICROS, ANNOTATED_TIMESTAMP, .is_utc = true},
	[CONVERTED_UINT_8] = {.kind = ANNOTATED_INTEGER, .bits = 8},
	[CONVERTED_UINT_16] = {.kind = ANNOTATED_INTEGER, .bits = 16},
	[CONVERTED_UINT_32] = {.kind = ANNOTATED_INTEGER, .bits = 32},
	[CONVERTED_UINT_64] = {.kind = ANNOTATED_INTEGER, .bits = 64},
	[CONVERTED_INT_8] = {.kind = ANNOTATED_INTEGER, .bits = 8, .is_signed = true},
	[CONVERTED_INT_16] = {.kind = ANNOTATED_INTEGER, .bits = 16, .is_signed = true},
	[CONVERTED_INT_32] = {.kind = ANNOTATED_INTEGER, .bits = 32, .is_signed = true},
	[CONVERTED_INT_64] = {.kind = ANNOTATED_INTEGER, .bits = 64, .is_signed = true},
	[CONVERTED_JSON] = {.kind = ANNOTATED_JSON},
	[CONVERTED_BSON] = {.kind = ANNOTATED_NOT},
	[CONVERTED_INTERVAL] = {.kind = ANNOTATED_INTERVAL}};
/* clang-format on */

typedef struct SchemaReader
{
	ThriftReader *thrift;
	int unclaimed; /* the elements of the list that no group has counted as its children */
	int leaves;
} SchemaReader;

pg_noreturn static void
refuse_schema(const ThriftReader *reader)
{
	parquet_refuse_damage(reader->span.name, "Its schema is not valid.");
}

/* Return the count for a second, or 0 for a unit that we do not know. */
static int64
read_unit(ThriftReader *reader, ThriftField unit)
{
	int64 per_second = 0;

	thrift_expect_struct(reader, unit);
	foreach_thrift_field(field, reader)
	{
		if (field.id == UNIT_MILLIS)
			per_second = MILLIS;
		else if (field.id == UNIT_MICROS)
			per_second = MICROS;
		else if (field.id == UNIT_NANOS)
			per_second = NANOS;
		thrift_skip(reader, field);
	}
	return per_second;
}

/* The logical types that have parameters each have two. */
static void
read_parameter(ThriftReader *reader, ThriftField field, Annotation *annotation)
{
	bool is_time = annotation->kind == ANNOTATED_TIME || annotation->kind == ANNOTATED_TIMESTAMP;

	if (annotation->kind == ANNOTATED_DECIMAL && field.id == 1)
		annotation->scale = thrift_int32(reader, field);
	else if (annotation->kind == ANNOTATED_DECIMAL && field.id == 2)
		annotation->precision = thrift_int32(reader, field);
	else if (annotation->kind == ANNOTATED_INTEGER && field.id == 1)
		annotation->bits = thrift_int32(reader, field);
	else if (annotation->kind == ANNOTATED_INTEGER && field.id == 2)
		annotation->is_signed = thrift_boolean(reader, field);
	else if (is_time && field.id == 1)
		annotation->is_utc = thrift_boolean(reader, field);
	else if (is_time && field.id == 2)
		annotation->per_second = read_unit(reader, field);
	else
		thrift_skip(reader, field);
}

static Annotation
read_logical_type(ThriftReader *reader, ThriftField type)
{
	Annotation annotation = {0};

	thrift_expect_struct(reader, type);
	foreach_thrift_field(member, reader)
	{
		/* To readers that do not know a type, such as a geometry, it is what it is stored as. */
		annotation.kind = member.id > 0 ? member.id : ANNOTATED_NOT;
		thrift_expect_struct(reader, member);
		foreach_thrift_field(field, reader)
			read_parameter(reader, field, &annotation);
	}
	return annotation;
}

static char *
read_name(ThriftReader *reader, ThriftField field)
{
	const char *name = thrift_string(reader, field, MAX_TYPE_NAME_BYTES);
	int length = name != NULL ? (int) strlen(name) : 0;
	const char *fault =
		name != NULL ? utf8_to_server(&name, &length) : "is too long, or has a zero byte";

	if (name == NULL || fault != NULL)
		PLACE_ERROR((Place){reader->span.name}, ERRCODE_BAD_COPY_FILE_FORMAT,
					psprintf("the name of a field %s", fault),
					errhint("Write the file again with another name."));
	return pnstrdup(name, length);
}

/* Read one SchemaElement.  Return whether it has a physical type. */
static bool
read_element(ThriftReader *reader, ParquetNode *node)
{
	Annotation older = {0};
	int32 converted = -1;
	int32 physical = -1;
	int32 repetition = REPETITION_REQUIRED;

	foreach_thrift_field(field, reader)
	{
		if (field.id == ELEMENT_TYPE)
			physical = thrift_int32(reader, field);
		else if (field.id == ELEMENT_TYPE_LENGTH)
			node->type_length = thrift_int32(reader, field);
		else if (field.id == ELEMENT_REPETITION)
			repetition = thrift_int32(reader, field);
		else if (field.id == ELEMENT_NAME)
			node->name = read_name(reader, field);
		else if (field.id == ELEMENT_NUM_CHILDREN)
			node->child_count = thrift_int32(reader, field);
		else if (field.id == ELEMENT_CONVERTED_TYPE)
			converted = thrift_int32(reader, field);
		else if (field.id == ELEMENT_SCALE)
			older.scale = thrift_int32(reader, field);
		else if (field.id == ELEMENT_PRECISION)
			older.precision = thrift_int32(reader, field);
		else if (field.id == ELEMENT_LOGICAL_TYPE)
			node->annotation = read_logical_type(reader, field);
		else
			thrift_skip(reader, field);
	}
	if (node->name == NULL || physical > PHYSICAL_FIXED_LEN_BYTE_ARRAY || repetition < 0 ||
		repetition > REPETITION_REPEATED || node->type_length < 0)
		refuse_schema(reader);
	node->physical = Max(physical, 0);
	node->repetition = repetition;
	if (node->annotation.kind == ANNOTATED_NOT && converted >= 0 &&
		converted < (int) lengthof(converted_annotations))
	{
		node->annotation = converted_annotations[converted];
		node->annotation.scale = older.scale;
		node->annotation.precision = older.precision;
	}
	return physical >= 0;
}

static bool
has_fixed_length(const ParquetNode *leaf, int length)
{
	return leaf->physical == PHYSICAL_FIXED_LEN_BYTE_ARRAY && leaf->type_length == length;
}

/* Does a leaf's annotation suit its physical type?  value.c relies on that. */
static bool
is_well_annotated(const ParquetNode *leaf)
{
	const Annotation *annotation = &leaf->annotation;
	bool is_integer = leaf->physical == PHYSICAL_INT32 || leaf->physical == PHYSICAL_INT64;
	bool is_bytes =
		leaf->physical == PHYSICAL_BYTE_ARRAY || leaf->physical == PHYSICAL_FIXED_LEN_BYTE_ARRAY;

	switch (annotation->kind)
	{
		case ANNOTATED_STRING:
		case ANNOTATED_ENUM:
		case ANNOTATED_JSON:
			return is_bytes;
		case ANNOTATED_DECIMAL:
			return (is_integer || is_bytes) && annotation->scale >= 0 &&
				   annotation->scale <= NUMERIC_MAX_PRECISION;
		case ANNOTATED_DATE:
		case ANNOTATED_INTEGER:
			return is_integer;
		case ANNOTATED_TIME:
		case ANNOTATED_TIMESTAMP:
			return is_integer && annotation->per_second != 0;
		case ANNOTATED_UUID:
			return has_fixed_length(leaf, UUID_LEN);
		case ANNOTATED_FLOAT16:
			return has_fixed_length(leaf, sizeof(uint16));
		case ANNOTATED_INTERVAL:
			return has_fixed_length(leaf, DURATION_BYTES);
		default:
			return true;
	}
}

static bool
has_plain_bytes(const ParquetNode *node, const char *name)
{
	for (int i = 0; i < node->child_count; i++)
	{
		const ParquetNode *child = &node->children[i];

		if (strcmp(child->name, name) == 0)
			return child->physical == PHYSICAL_BYTE_ARRAY &&
				   child->annotation.kind == ANNOTATED_NOT &&
				   child->repetition == REPETITION_REQUIRED;
	}
	return false;
}

/* Spark 4.0 writes a variant without its annotation. */
static bool
is_variant(const ParquetNode *node)
{
	return node->annotation.kind == ANNOTATED_VARIANT ||
		   (node->child_count == 2 && has_plain_bytes(node, "metadata") &&
			has_plain_bytes(node, "value"));
}

static void
read_node(SchemaReader *reader, ParquetNode *node, bool repeats, int depth)
{
	bool has_type = read_element(reader->thrift, node);

	if (node->child_count < 0 || node->child_count > reader->unclaimed)
		refuse_schema(reader->thrift);
	if (depth > MAX_PARQUET_DEPTH)
		PLACE_ERROR((Place){reader->thrift->span.name}, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					psprintf("its schema is nested more than %d levels deep", MAX_PARQUET_DEPTH),
					errhint("Write the innermost values as JSON text."));
	reader->unclaimed -= node->child_count;

	/* Some writers call the root repeated. */
	node->repeats = repeats || (depth > 0 && node->repetition == REPETITION_REPEATED);
	node->first_leaf = reader->leaves;
	node->children = palloc0(sizeof(ParquetNode) * node->child_count);
	for (int i = 0; i < node->child_count; i++)
	{
		read_node(reader, &node->children[i], node->repeats, depth + 1);
		if (node->unsupported == NULL)
			node->unsupported = node->children[i].unsupported;
	}

	if (is_variant(node))
		node->unsupported = "the type VARIANT";
	if (node_is_leaf(node) && !has_type)
		node->unsupported = "a struct without fields";
	else if (node_is_leaf(node))
	{
		reader->leaves++;
		if (!is_well_annotated(node))
			node->unsupported = "a logical type that does not suit its physical type";
	}
	node->leaf_count = reader->leaves - node->first_leaf;
}

/* Read the footer's field that has the schema, and return the root. */
ParquetNode *
parquet_schema_read(ThriftReader *reader, ThriftField field)
{
	ParquetNode *root = palloc0(sizeof(ParquetNode));
	SchemaReader state = {reader, thrift_list_of_structs(reader, field) - 1};

	if (state.unclaimed > MAX_RECORD_FIELDS)
		PLACE_ERROR((Place){reader->span.name}, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					psprintf("its schema has more fields than the limit of %d", MAX_RECORD_FIELDS),
					errhint("Write it again with fewer columns."));
	read_node(&state, root, false, 0);
	if (state.unclaimed != 0)
		refuse_schema(reader);
	return root;
}

/* A list or a map is a group whose only child is repeated. */
static bool
is_collection(const ParquetNode *node, AnnotationKind kind)
{
	return node->annotation.kind == kind && node->child_count == 1 &&
		   node->children[0].repetition == REPETITION_REPEATED;
}

/* The children of a map's repeated group are the key and the value. */
bool
node_is_map(const ParquetNode *node)
{
	return is_collection(node, ANNOTATED_MAP) && node->children[0].child_count == 2;
}

/*
 * Return the node of a list's elements, or NULL if it is no list.  That is its repeated child's
 * only child, or in older files the repeated child itself.  A map without values is a list.
 */
const ParquetNode *
node_list_element(const ParquetNode *list)
{
	const ParquetNode *repeated = list->children;

	if (is_collection(list, ANNOTATED_MAP) && repeated->child_count == 1)
		return repeated->children;
	if (!is_collection(list, ANNOTATED_LIST))
		return NULL;
	if (repeated->child_count != 1 || repeated->children->repetition == REPETITION_REPEATED ||
		strcmp(repeated->name, "array") == 0 ||
		(strncmp(repeated->name, list->name, strlen(list->name)) == 0 &&
		 strcmp(repeated->name + strlen(list->name), "_tuple") == 0))
		return repeated;
	return repeated->children;
}

static Oid
integer_type(const ParquetNode *leaf, int32 *typmod)
{
	/* An unsigned integer needs one more bit, and a stated width can only narrow the type. */
	int stored_bits = leaf->physical == PHYSICAL_INT32 ? 32 : 64;
	int bits = Min(leaf->annotation.bits, stored_bits) + !leaf->annotation.is_signed;

	if (bits <= 16)
		return INT2OID;
	if (bits <= 64)
		return bits <= 32 ? INT4OID : INT8OID;
	*typmod = decimal_make_typmod(UINT64_DIGITS, 0);
	return NUMERICOID;
}

static Oid
leaf_type(const ParquetNode *leaf, int32 *typmod)
{
	static const Oid physical_types[] = {
		[PHYSICAL_BOOLEAN] = BOOLOID,	  [PHYSICAL_INT32] = INT4OID,
		[PHYSICAL_INT64] = INT8OID,		  [PHYSICAL_INT96] = TIMESTAMPTZOID,
		[PHYSICAL_FLOAT] = FLOAT4OID,	  [PHYSICAL_DOUBLE] = FLOAT8OID,
		[PHYSICAL_BYTE_ARRAY] = BYTEAOID, [PHYSICAL_FIXED_LEN_BYTE_ARRAY] = BYTEAOID};

	switch (leaf->annotation.kind)
	{
		case ANNOTATED_STRING:
		case ANNOTATED_ENUM:
			return TEXTOID;
		case ANNOTATED_JSON:
			return JSONBOID;
		case ANNOTATED_DECIMAL:
			*typmod = decimal_make_typmod(leaf->annotation.precision, leaf->annotation.scale);
			return NUMERICOID;
		case ANNOTATED_DATE:
			return DATEOID;
		case ANNOTATED_TIME:
			return TIMEOID;
		case ANNOTATED_TIMESTAMP:
			return leaf->annotation.is_utc ? TIMESTAMPTZOID : TIMESTAMPOID;
		case ANNOTATED_INTEGER:
			return integer_type(leaf, typmod);
		case ANNOTATED_UUID:
			return UUIDOID;
		case ANNOTATED_FLOAT16:
			return FLOAT4OID;
		case ANNOTATED_INTERVAL:
			return INTERVALOID;
		case ANNOTATED_ALWAYS_NULL:
			return UNKNOWNOID;
		default:
			return physical_types[leaf->physical];
	}
}

/* The type for a field at the top of the schema.  UNKNOWNOID if its file says nothing of that. */
Oid
node_column_type(const ParquetNode *node, int32 *typmod)
{
	bool is_repeated = node->repetition == REPETITION_REPEATED;
	const ParquetNode *element = is_repeated ? node : node_list_element(node);
	Oid type;

	*typmod = -1;
	if (element == NULL)
		return node_is_leaf(node) ? leaf_type(node, typmod) : JSONBOID;

	/* An array must be rectangular, so only a list of plain values becomes one. */
	if (!node_is_leaf(element))
		return JSONBOID;
	type = leaf_type(element, typmod);
	return type == UNKNOWNOID ? JSONBOID : get_array_type(type);
}
