/*
 * Values and rows as text.
 */
#include "postgres.h"

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "util/value.h"

/* How much of a value an error message shows. */
#define DESCRIBED_BYTES 64

char *
value_to_text(Datum value, Oid type)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

Datum
value_from_text(char *text, Oid type, int32 typmod)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	return OidInputFunctionCall(input, text, parameter, typmod);
}

/* The first columns of a row as "(a, b)=(1, x)", for an error message. */
char *
row_describe(TupleTableSlot *row, int count)
{
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	slot_getsomeattrs(row, count);
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, i);
		const char *value = "null";
		int length;
		int shown;

		if (column->attisdropped)
			continue;
		if (!row->tts_isnull[i])
			value = value_to_text(row->tts_values[i], column->atttypid);
		length = (int) strlen(value);
		shown = pg_mbcliplen(value, length, DESCRIBED_BYTES);
		appendStringInfo(&values, "%s%.*s%s", names.len > 0 ? ", " : "", shown, value,
						 shown < length ? "..." : "");
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 quote_identifier(NameStr(column->attname)));
	}
	return psprintf("(%s)=(%s)", names.data, values.data);
}

/* The text of a fetched column of a row, counted from 0.  NULL for a null. */
char *
slot_value_to_text(const TupleTableSlot *row, int column)
{
	if (row->tts_isnull[column])
		return NULL;
	return value_to_text(row->tts_values[column],
						 TupleDescAttr(row->tts_tupleDescriptor, column)->atttypid);
}
