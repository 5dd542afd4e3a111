/*
 * Keeping fields that no column takes, as jsonb.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "format/rescue.h"

void
rescue_init(Rescue *rescue)
{
	rescue->state = NULL;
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

/* JSON keeps its type, unless jsonb refuses it.  Call in a short-lived memory context. */
void
rescue_add(Rescue *rescue, const char *name, const Field *field)
{
	JsonbValue key = string_value(name, (int) strlen(name));
	bool is_string =
		field->kind == FIELD_TEXT || field->kind == FIELD_STRING || field->kind == FIELD_UNREADABLE;
	JsonbValue value;
	Datum parsed;

	if (!is_string && input_try(&rescue->input, pnstrdup(field->json, field->json_length), &parsed))
		JsonbToJsonbValue(DatumGetJsonbP(parsed), &value);
	else
		value = string_value(field->value, field->length);
	if (rescue->state == NULL)
		(void) pushJsonbValue(&rescue->state, WJB_BEGIN_OBJECT, NULL);
	(void) pushJsonbValue(&rescue->state, WJB_KEY, &key);
	(void) pushJsonbValue(&rescue->state, WJB_VALUE, &value);
}

/* The object of the fields that were added since the last call, or null if none were. */
Datum
rescue_finish(Rescue *rescue, bool *is_null)
{
	if ((*is_null = rescue->state == NULL))
		return (Datum) 0;
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&rescue->state, WJB_END_OBJECT, NULL)));
}
