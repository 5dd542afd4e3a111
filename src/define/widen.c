/*
 * Which types hold all the values of which.
 *
 * A change of type is a "widening" if every value is kept, and is still equal to what it was.  It
 * is also a "relabeling" if the bytes stay the same, so that nothing has to be rewritten.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "define/widen.h"

/* The pairs of unlike types in which the second, if it has no modifier, holds all of the first. */
static const Oid wider_types[][2] = {
	{INT2OID, INT4OID},		 {INT2OID, INT8OID},		{INT4OID, INT8OID},
	{INT2OID, NUMERICOID},	 {INT4OID, NUMERICOID},		{INT8OID, NUMERICOID},
	{INT2OID, FLOAT4OID},	 {INT2OID, FLOAT8OID},		{INT4OID, FLOAT8OID},
	{FLOAT4OID, FLOAT8OID},	 {VARCHAROID, TEXTOID},		{TEXTOID, VARCHAROID},
	{BPCHAROID, TEXTOID},	 {BPCHAROID, VARCHAROID},	{BITOID, VARBITOID},
	{DATEOID, TIMESTAMPOID}, {DATEOID, TIMESTAMPTZOID}, {TIMESTAMPOID, TIMESTAMPTZOID},
	{CIDROID, INETOID},
};

/* The server keeps the layout of a numeric's modifier to itself.  The scale has 11 bits and a sign.
 */
static int
numeric_scale_of(int32 typmod)
{
	return (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
}

static int
numeric_whole_digits(int32 typmod)
{
	return (((typmod - VARHDRSZ) >> 16) & 0xffff) - numeric_scale_of(typmod);
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

static bool
numeric_holds(int32 typmod, Oid from, int32 from_typmod)
{
	int digits = 19;

	if (from == NUMERICOID)
		return from_typmod >= 0 && numeric_scale_of(typmod) >= numeric_scale_of(from_typmod) &&
			   numeric_whole_digits(typmod) >= numeric_whole_digits(from_typmod);
	if (from != INT8OID)
		digits = from == INT4OID ? 10 : 5;
	return numeric_scale_of(typmod) >= 0 && numeric_whole_digits(typmod) >= digits;
}

/* Does the modifier of a type that is the same or wider leave room for all values? */
static bool
modifier_holds(Oid from, int32 from_typmod, Oid to, int32 to_typmod)
{
	if (to_typmod < 0 || (from == to && from_typmod == to_typmod))
		return true;
	switch (to)
	{
		case NUMERICOID:
			return numeric_holds(to_typmod, from, from_typmod);
		case VARCHAROID:
		case BPCHAROID:
		case VARBITOID:
			return from_typmod >= 0 && to_typmod >= from_typmod;
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return from == DATEOID ||
				   to_typmod >= (from_typmod < 0 ? MAX_TIMESTAMP_PRECISION : from_typmod);
		case INTERVALOID:
			return from_typmod >= 0 && INTERVAL_RANGE(from_typmod) == INTERVAL_RANGE(to_typmod) &&
				   INTERVAL_PRECISION(to_typmod) >= INTERVAL_PRECISION(from_typmod);
		default:
			return false;
	}
}

/* Is the change a widening, or no change?  A domain may be left, but not entered. */
bool
type_widens(Oid from, int32 from_typmod, Oid to, int32 to_typmod)
{
	bool is_wider;

	if (from != to)
		from = getBaseTypeAndTypmod(from, &from_typmod);
	if (OidIsValid(get_element_type(from)) && OidIsValid(get_element_type(to)))
		return type_widens(get_element_type(from), from_typmod, get_element_type(to), to_typmod);
	is_wider = from == to;
	for (size_t i = 0; i < lengthof(wider_types); i++)
		is_wider |= wider_types[i][0] == from && wider_types[i][1] == to;
	return is_wider && modifier_holds(from, from_typmod, to, to_typmod);
}

bool
column_same_type(const Column *a, const Column *b)
{
	return a->type == b->type && a->typmod == b->typmod && a->collation == b->collation;
}

bool
column_widens(const Column *from, const Column *to)
{
	return from->collation == to->collation &&
		   type_widens(from->type, from->typmod, to->type, to->typmod);
}

bool
column_relabels(const Column *from, const Column *to)
{
	if (column_same_type(from, to))
		return true;
	if (!column_widens(from, to))
		return false;
	switch (from->type)
	{
		case VARCHAROID:
		case TEXTOID:
			return true;
		case NUMERICOID:
			return to->typmod < 0 || numeric_scale_of(to->typmod) == numeric_scale_of(from->typmod);
		case VARBITOID:
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return from->type == to->type;
		default:
			return false;
	}
}

/* Is a value either stored as it is, or refused? */
bool
column_never_rounds(const Column *from, const Column *to)
{
	return (is_integer(from->type) && is_integer(to->type)) ||
		   (TypeCategory(from->type) == TYPCATEGORY_STRING &&
			TypeCategory(to->type) == TYPCATEGORY_STRING);
}

/*
 * The stored column, with a type that also holds the given one's values.  It comes back as it is if
 * it holds them already, or if no type holds both.
 */
Column *
column_widest(Column *stored, const Column *given)
{
	bool is_exact = is_integer(stored->type) || stored->type == NUMERICOID;

	if (type_widens(given->type, given->typmod, stored->type, stored->typmod))
		return stored;
	if (type_widens(stored->type, stored->typmod, given->type, given->typmod))
		return column_make(stored->name, given->type, given->typmod, stored->collation);
	if (is_exact && (is_integer(given->type) || given->type == NUMERICOID || is_float(given->type)))
		return column_make(stored->name, NUMERICOID, -1, InvalidOid);
	if (stored->type == FLOAT4OID && (is_integer(given->type) || given->type == NUMERICOID))
		return column_make(stored->name, FLOAT8OID, -1, InvalidOid);
	if (stored->type == TIMESTAMPTZOID && given->type == TIMESTAMPOID)
		return column_make(stored->name, TIMESTAMPTZOID, -1, InvalidOid);
	return stored;
}
