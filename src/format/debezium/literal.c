/*
 * Writing values that messages spell in their own ways as PostgreSQL's input functions take them.
 *
 * The input function has the last word on whether the result is valid.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "format/debezium/literal.h"
#include "format/document/translate.h"
#include "format/value/bounds.h"
#include "format/value/json.h"
#include "util/errors.h"

/* The well-known binary of OGC's Simple Features, in little-endian order as Debezium writes it. */
#define WKB_LINE_STRING "\1\2\0\0\0"
#define WKB_POLYGON "\1\3\0\0\0\1\0\0\0" /* with one ring */
#define WKB_COUNT_BYTES 4
#define WKB_POINT_BYTES 16
#define BOX_RING_POINTS 5

#define MAX_YEAR_DIGITS 7

/* The bytes are a number with its lowest byte first.  Zeros in front make up the width. */
const char *
literal_of_bits(Slice bytes, int width)
{
	int count = bytes.length * BITS_PER_BYTE;
	const char *first;
	char *digits;
	int room = Max(count, width);

	if (room > MEGABYTES(MAX_DECODED_MB))
		return NULL;
	digits = psprintf("%0*d", room, 0);
	digits[room] = '\0';
	for (int i = 0; i < count; i++)
		digits[room - 1 - i] += ((uint8) bytes.data[i / BITS_PER_BYTE] >> (i % BITS_PER_BYTE)) & 1;
	first = digits + strspn(digits, "0");
	return Min(first, digits + room - Max(width, 0));
}

/* Append two or three members of an object, which are numbers, with commas between them. */
static bool
put_numbers(StringInfo out, const Field *object, const char *const *names, int count)
{
	Field members[3];

	Assert(count <= (int) lengthof(members));
	if (!json_pick(object, names, count, members))
		return false;
	for (int i = 0; i < count; i++)
	{
		/* JSON has NaN and the infinities as strings. */
		if (members[i].kind != FIELD_NUMBER && members[i].kind != FIELD_STRING)
			return false;
		appendStringInfo(out, "%s%.*s", i > 0 ? "," : "", members[i].length, members[i].value);
	}
	return true;
}

static void
put_wkb_point(StringInfo out, const char *bytes)
{
	for (int i = 0; i < 2; i++)
	{
		uint64 bits = logical_little_endian(bytes + (i * sizeof(double)), sizeof(double));
		double value;

		memcpy(&value, &bits, sizeof(value));
		appendStringInfo(out, i == 0 ? "(%.17g," : "%.17g)", value);
	}
}

/* Append the points of a line string, or of a polygon's ring. */
static bool
put_wkb_points(StringInfo out, const Field *wkb, Oid type)
{
	bool is_ring = type == BOXOID || type == POLYGONOID;
	int header = (int) (is_ring ? sizeof(WKB_POLYGON) : sizeof(WKB_LINE_STRING)) - 1;
	const char *points;
	int64 count;
	Slice bytes;

	if (logical_is_bytes(wkb) ? !translate_hex(wkb->value + 2, wkb->length - 2, &bytes) :
								!translate_base64(wkb, &bytes))
		return false;
	if (bytes.length < header + WKB_COUNT_BYTES ||
		memcmp(bytes.data, is_ring ? WKB_POLYGON : WKB_LINE_STRING, header) != 0)
		return false;
	count = (int64) logical_little_endian(bytes.data + header, WKB_COUNT_BYTES);
	points = bytes.data + header + WKB_COUNT_BYTES;
	if (bytes.data + bytes.length - points != count * WKB_POINT_BYTES ||
		(type == BOXOID && count != BOX_RING_POINTS))
		return false;

	/* A ring ends with its first point, which a polygon does not repeat. */
	if (is_ring && count > 1)
		count--;
	for (int i = 0; i < count; i += type == BOXOID ? 2 : 1)
	{
		if (i > 0)
			appendStringInfoChar(out, ',');
		put_wkb_point(out, points + ((ptrdiff_t) i * WKB_POINT_BYTES));
	}
	return true;
}

/* From one of Debezium's structures for geometry. */
const char *
literal_of_geometry(const Field *object, Oid type)
{
	static const char *const names[] = {"srid", "wkb", "center", "extensions"};
	static const char *const point[] = {"x", "y"};
	static const char *const line[] = {"a", "b", "c"};
	static const char *const radius[] = {"radius"};
	static const char *const closed[] = {"closed"};
	Field members[lengthof(names)];
	StringInfoData out;
	Field is_closed;

	/* Our types have no place for a system of coordinates. */
	if (!json_pick(object, names, lengthof(names), members) ||
		(members[0].kind != FIELD_NULL && !field_is(&members[0], "0")))
		return NULL;
	initStringInfo(&out);
	if (type == POINTOID)
		return put_numbers(&out, object, point, 2) ? out.data : NULL;
	if (type == LINEOID)
		return put_numbers(&out, object, line, 3) ? psprintf("{%s}", out.data) : NULL;
	if (type == CIRCLEOID)
	{
		if (!put_numbers(&out, &members[2], point, 2))
			return NULL;
		appendStringInfoChar(&out, ',');
		return put_numbers(&out, object, radius, 1) ? out.data : NULL;
	}
	if (!put_wkb_points(&out, &members[1], type))
		return NULL;
	if (type == PATHOID && !(json_pick(&members[3], closed, 1, &is_closed) &&
							 is_closed.kind == FIELD_STRING && field_is(&is_closed, "true")))
		return psprintf("[%s]", out.data);
	return psprintf("(%s)", out.data);
}

static void
put_hstore_string(StringInfo out, const char *text, int length)
{
	appendStringInfoChar(out, '"');
	for (int i = 0; i < length; i++)
	{
		if (text[i] == '"' || text[i] == '\\')
			appendStringInfoCharMacro(out, '\\');
		appendStringInfoCharMacro(out, text[i]);
	}
	appendStringInfoChar(out, '"');
}

const char *
literal_of_hstore(const Field *object)
{
	StringInfoData out;
	Record members;

	if (!json_members(object, &members))
		return NULL;
	initStringInfo(&out);
	for (int i = 0; i < members.count; i++)
	{
		const Field *member = &members.fields[i];

		if (member->kind == FIELD_UNREADABLE)
			return NULL;
		if (i > 0)
			appendStringInfoChar(&out, ',');
		put_hstore_string(&out, member->name, (int) strlen(member->name));
		appendStringInfoString(&out, "=>");
		if (member->kind == FIELD_NULL)
			appendStringInfoString(&out, "NULL");
		else
			put_hstore_string(&out, member->value, member->length);
	}
	return out.data;
}

/* Replace the text of a number by that of the same amount of money, or by NULL. */
static void
write_money(void *arg)
{
	const char **text = arg;
	Datum number = DirectFunctionCall3(numeric_in, CStringGetDatum(*text),
									   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	Datum money = DirectFunctionCall1(numeric_cash, number);
	Datum again = DirectFunctionCall1(cash_numeric, money);

	*text = NULL;
	if (DatumGetBool(DirectFunctionCall2(numeric_eq, number, again)))
		*text = DatumGetCString(DirectFunctionCall1(cash_out, money));
}

/*
 * Write a number as money, or return NULL if that would round it.  Left to itself, the type would
 * round, and read the point by lc_monetary.
 */
const char *
literal_of_money(const Field *number)
{
	const char *text = pnstrdup(number->value, number->length);

	return attempt(write_money, &text) == NULL ? text : NULL;
}

/*
 * From a date or a timestamp in ISO 8601 whose year is not between 1 and 9999, as in +10000-01-01.
 * The year 0000 is 1 BC, and -0043 is 44 BC.
 */
const char *
literal_of_remote_date(const Field *string)
{
	const char *text = string->value;
	const char *end = text + string->length;
	bool has_sign = text < end && (*text == '+' || *text == '-');
	const char *digits = text + has_sign;
	const char *at = digits;
	int year = 0;

	if (!has_sign && (text == end || *text != '0'))
		return NULL;
	while (at < end && at - digits < MAX_YEAR_DIGITS && isdigit((uint8) *at))
		year = (year * 10) + (*at++ - '0');
	if (at - digits < 4 || at == end || *at != '-' || (!has_sign && year > 0))
		return NULL;
	if (*text == '-' || year == 0)
		return psprintf("%04d%.*s BC", year + 1, (int) (end - at), at);
	return pnstrdup(digits, end - digits);
}
