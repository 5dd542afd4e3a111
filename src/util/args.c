/*
 * Reading the arguments of our SQL functions.  None that uses these is strict, since a call that
 * does nothing because of a stray NULL would pass for one that worked.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "util/args.h"
#include "util/names.h"

void
arg_require(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" cannot be null", name));
}

char *
arg_text(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

char *
arg_required_text(FunctionCallInfo fcinfo, int number, const char *name)
{
	arg_require(fcinfo, number, name);
	return arg_text(fcinfo, number);
}

/*
 * The name of a flow, expectation or pipeline; NULL if left out.  It is read as an identifier
 * if it is one, and otherwise, as with "amount is positive", kept as it stands.
 */
char *
arg_label(FunctionCallInfo fcinfo, int number, const char *name)
{
	char *label = arg_text(fcinfo, number);
	List *parts;

	if (label == NULL)
		return NULL;
	if (strlen(label) < NAMEDATALEN && SplitIdentifierString(pstrdup(label), '.', &parts) &&
		list_length(parts) == 1)
		label = linitial(parts);
	if (label[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("argument \"%s\" cannot be empty", name));
	return label;
}

List *
arg_strings(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		return NIL;
	if (array_contains_nulls(PG_GETARG_ARRAYTYPE_P(number)))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" cannot contain nulls", name));
	return strings_from_array(PG_GETARG_DATUM(number));
}

Choice
arg_choice(FunctionCallInfo fcinfo, int number)
{
	if (PG_ARGISNULL(number))
		return CHOICE_UNSET;
	return PG_GETARG_BOOL(number) ? CHOICE_TRUE : CHOICE_FALSE;
}

bool
arg_bool(FunctionCallInfo fcinfo, int number, bool fallback)
{
	return PG_ARGISNULL(number) ? fallback : PG_GETARG_BOOL(number);
}
