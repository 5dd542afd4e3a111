/*
 * Keeping fields that no column takes, as jsonb.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/jsonb.h"

#include "format/file/rescue.h"
#include "util/compat.h"

void
rescue_init(Rescue *rescue)
{
	rescue->pairs = NIL;
	input_init(&rescue->input, JSONBOID, -1);
}

/* Neither text nor jsonb can hold a zero byte, so it is spelled out. */
char *
text_without_zeros(const char *text, int length)
{
	StringInfoData result;

	if (memchr(text, '\0', length) == NULL)
		return pnstrdup(text, length);
	initStringInfo(&result);
	for (int i = 0; i < length; i++)
	{
		if (text[i] == '\0')
			appendStringInfoString(&result, "\\u0000");
		else
			appendStringInfoChar(&result, text[i]);
	}
	return result.data;
}

static JsonbValue
string_value(const char *text, int length)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = text_without_zeros(text, length);
	value.val.string.len = (int) strlen(value.val.string.val);
	return value;
}

/*
 * Keep a field under a name.  A value of JSON keeps its type, unless jsonb refuses it; any other
 * becomes a string.  Call in a short-lived memory context.
 */
void
rescue_add(Rescue *rescue, const char *name, const Field *field)
{
	JsonbPair *pair = palloc(sizeof(JsonbPair));
	bool is_string =
		field->kind == FIELD_TEXT || field->kind == FIELD_STRING || field->kind == FIELD_UNREADABLE;
	Datum parsed;

	pair->key = string_value(name, (int) strlen(name));
	pair->order = list_length(rescue->pairs);
	if (!is_string && input_try(&rescue->input, pnstrdup(field->json, field->json_length), &parsed))
		JsonbToJsonbValue(DatumGetJsonbP(parsed), &pair->value);
	else
		pair->value = string_value(field->value, field->length);
	rescue->pairs = lappend(rescue->pairs, pair);
}

static int
compare_pairs(const ListCell *a, const ListCell *b)
{
	const JsonbPair *first = lfirst(a);
	const JsonbPair *second = lfirst(b);
	int order = strcmp(first->key.val.string.val, second->key.val.string.val);

	return order != 0 ? order : (int) first->order - (int) second->order;
}

/* The object of the fields added since the last call, or null.  A repeated name gets a number. */
Datum
rescue_finish(Rescue *rescue, bool *is_null)
{
	JsonbParseState *state = NULL;
	const char *last_name = NULL;
	int repeats = 0;

	*is_null = rescue->pairs == NIL;
	if (*is_null)
		return (Datum) 0;
	list_sort(rescue->pairs, compare_pairs);
	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	foreach_ptr(JsonbPair, pair, rescue->pairs)
	{
		const char *name = pair->key.val.string.val;

		repeats = last_name != NULL && strcmp(name, last_name) == 0 ? repeats + 1 : 0;
		last_name = name;
		if (repeats > 0)
		{
			name = psprintf("%s (%d)", name, repeats + 1);
			pair->key = string_value(name, (int) strlen(name));
		}
		(void) pushJsonbValue(&state, WJB_KEY, &pair->key);
		(void) pushJsonbValue(&state, WJB_VALUE, &pair->value);
	}
	rescue->pairs = NIL;
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}
