/*
 * Fields that are Datums, for when they cannot go into a column as they are.
 *
 * Such a field becomes the field of JSON that to_json() makes of it, which is ambiguous in neither
 * its numbers nor its dates.  So it is converted without rounding, rescued and quarantined by the
 * same code as any other.  Call these functions in a short-lived memory context.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "format/file/typed.h"
#include "format/value/json.h"

/* Any other kind of field is left as it is. */
void
typed_field_to_json(Field *field)
{
	FmgrInfo function;
	char *json;
	int length;

	if (field->kind != FIELD_DATUM)
		return;

	/* The function finds the type of its argument in its call expression. */
	fmgr_info(F_TO_JSON, &function);
	function.fn_expr = (Node *) makeFuncExpr(
		F_TO_JSON, JSONOID, list_make1(makeNullConst(field->type, field->typmod, InvalidOid)),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	json = TextDatumGetCString(FunctionCall1(&function, field->datum));
	length = (int) strlen(json);

	/* JSON that is nested beyond our limit fits only a column of json or jsonb. */
	if (!json_read(json, length, field, NULL))
	{
		field->kind = FIELD_UNREADABLE;
		field->value = field->json = json;
		field->length = field->json_length = length;
	}
}

/* Give a binary record, and each of its fields, text that errors and quarantine can show. */
void
typed_record_to_json(Record *record)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoChar(&text, '[');
	for (int i = 0; i < record->count; i++)
	{
		Field *field = &record->fields[i];

		typed_field_to_json(field);
		if (field->kind == FIELD_NULL)
			json_set_field(field, "null", (int) strlen("null"));
		if (i > 0)
			appendStringInfoString(&text, ", ");
		if (field->kind == FIELD_TEXT)
			json_put_string(&text, field->value, field->length);
		else
			appendBinaryStringInfo(&text, field->json, field->json_length);
	}
	appendStringInfoChar(&text, ']');
	record->text = text.data;
	record->length = text.len;
}
