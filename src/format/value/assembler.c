/*
 * Making a jsonb object of some columns of a row.
 *
 * The result is what to_jsonb() gives for the row.  That looks up each column's type, sorts the
 * keys and takes numbers through text for every row anew; this does the first two once, and for the
 * common types not the third.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "format/value/assembler.h"
#include "util/compat.h"

typedef struct Member
{
	char *name;
	int column;
	Oid type;
} Member;

struct Assembler
{
	int count;
	Member *members; /* in jsonb's order of keys */
	JsonbPair *pairs;
};

static bool
is_common(Oid type)
{
	static const Oid types[] = {BOOLOID, INT2OID,	 INT4OID, INT8OID,		NUMERICOID,
								TEXTOID, VARCHAROID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID};

	for (size_t i = 0; i < lengthof(types); i++)
	{
		if (type == types[i])
			return true;
	}
	return false;
}

static int
compare_members(const void *a, const void *b)
{
	const char *a_name = ((const Member *) a)->name;
	const char *b_name = ((const Member *) b)->name;

	return strlen(a_name) != strlen(b_name) ? (int) (strlen(a_name) - strlen(b_name)) :
											  strcmp(a_name, b_name);
}

/* The names are distinct, and each goes with a Var.  NULL if one has a type that is not common. */
Assembler *
assembler_create(List *names, List *vars)
{
	Assembler *self = palloc(sizeof(Assembler));

	self->count = list_length(names);
	self->members = palloc(sizeof(Member) * self->count);
	self->pairs = palloc0(sizeof(JsonbPair) * self->count);
	foreach_node(Var, var, vars)
	{
		int i = foreach_current_index(var);

		self->members[i] =
			(Member){list_nth(names, i), var->varattno - 1, getBaseType(var->vartype)};
		if (!is_common(self->members[i].type))
			return NULL;
	}
	qsort(self->members, self->count, sizeof(Member), compare_members);
	for (int i = 0; i < self->count; i++)
	{
		self->pairs[i].key.type = jbvString;
		self->pairs[i].key.val.string.val = self->members[i].name;
		self->pairs[i].key.val.string.len = (int) strlen(self->members[i].name);
	}
	return self;
}

static JsonbValue
string_value(char *text, size_t length)
{
	return (JsonbValue){jbvString, {.string = {(int) length, text}}};
}

static JsonbValue
number_value(Numeric number)
{
	char *text;

	if (!numeric_is_nan(number) && !numeric_is_inf(number))
		return (JsonbValue){jbvNumeric, {.numeric = number}};
	text = DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(number)));
	return string_value(text, strlen(text));
}

static JsonbValue
convert(Datum value, Oid type)
{
	const text *string;
	char *time;

	switch (type)
	{
		case BOOLOID:
			return (JsonbValue){jbvBool, {.boolean = DatumGetBool(value)}};
		case INT2OID:
			return number_value(int64_to_numeric(DatumGetInt16(value)));
		case INT4OID:
			return number_value(int64_to_numeric(DatumGetInt32(value)));
		case INT8OID:
			return number_value(int64_to_numeric(DatumGetInt64(value)));
		case NUMERICOID:
			return number_value(DatumGetNumeric(value));
		case TEXTOID:
		case VARCHAROID:
			string = DatumGetTextPP(value);
			return string_value(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
		default:
			time = JsonEncodeDateTime(NULL, value, type, NULL);
			return string_value(time, strlen(time));
	}
}

/* Call in a short-lived memory context. */
Datum
assembler_apply(Assembler *self, TupleTableSlot *row)
{
	JsonbValue object = {jbvObject, {.object = {self->count, self->pairs}}};

	slot_getallattrs(row);
	for (int i = 0; i < self->count; i++)
	{
		const Member *member = &self->members[i];

		self->pairs[i].value = row->tts_isnull[member->column] ?
								   (JsonbValue){jbvNull} :
								   convert(row->tts_values[member->column], member->type);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(&object));
}
