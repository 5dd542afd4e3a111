/*
 * Quicker arithmetic on numerics, for the expressions that a refresh runs itself.
 *
 * A sum such as that of price * (1 - discount) spends most of its time in the server's arithmetic,
 * which allocates for each operand and each digit array.  These functions take the place of +, -
 * and *.  They give the same bytes, and leave to the server whatever does not fit in 64 bits.
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "ivm/step/arithmetic.h"
#include "ivm/step/decimal.h"
#include "util/compat.h"
#include "util/role.h"

PG_FUNCTION_INFO_V1(dlt_decimal_add);
PG_FUNCTION_INFO_V1(dlt_decimal_subtract);
PG_FUNCTION_INFO_V1(dlt_decimal_multiply);

static inline bool
get_operands(FunctionCallInfo fcinfo, Decimal *left, Decimal *right)
{
	return decimal_from_numeric(PG_GETARG_DATUM(0), left) &&
		   decimal_from_numeric(PG_GETARG_DATUM(1), right);
}

Datum
dlt_decimal_add(PG_FUNCTION_ARGS)
{
	Decimal left;
	Decimal right;

	if (get_operands(fcinfo, &left, &right) && decimal_add(&left, right, 1))
		return decimal_to_numeric(left);
	return numeric_add(fcinfo);
}

Datum
dlt_decimal_subtract(PG_FUNCTION_ARGS)
{
	Decimal left;
	Decimal right;

	if (get_operands(fcinfo, &left, &right) && decimal_add(&left, right, -1))
		return decimal_to_numeric(left);
	return numeric_sub(fcinfo);
}

Datum
dlt_decimal_multiply(PG_FUNCTION_ARGS)
{
	Decimal left;
	Decimal right;

	if (get_operands(fcinfo, &left, &right) && decimal_multiply(&left, right))
		return decimal_to_numeric(left);
	return numeric_mul(fcinfo);
}

static bool
replace_functions(Node *node, void *arg)
{
	if (node != NULL && IsA(node, OpExpr))
	{
		Oid *function = &((OpExpr *) node)->opfuncid;

		if (*function == F_NUMERIC_ADD)
			*function = internal_function("decimal_add");
		else if (*function == F_NUMERIC_SUB)
			*function = internal_function("decimal_subtract");
		else if (*function == F_NUMERIC_MUL)
			*function = internal_function("decimal_multiply");
	}
	return expression_tree_walker(node, replace_functions, arg);
}

/* Put our operators into a planned expression, in place.  It is then fit only for the executor. */
Node *
arithmetic_speed_up(Node *planned)
{
	(void) replace_functions(planned, NULL);
	return planned;
}
