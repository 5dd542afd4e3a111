/*
 * Calling a type's input function, when the text may not fit.
 *
 * Catching an error takes a subtransaction, which costs more than reading the value does.  The
 * common types need none: their input holds no lock, pin or other resource, so if it finds the text
 * invalid there is nothing to undo.  Soft errors would serve instead, but 15 lacks them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "format/value/input.h"
#include "util/errors.h"

typedef struct Call
{
	TypeInput *input;
	char *text;
	Datum value;
} Call;

void
input_init(TypeInput *input, Oid type, int32 typmod)
{
	static const Oid plain_types[] = {NUMERICOID, FLOAT4OID,   FLOAT8OID,	 VARCHAROID,
									  BPCHAROID,  DATEOID,	   TIMESTAMPOID, TIMESTAMPTZOID,
									  TIMEOID,	  INTERVALOID, UUIDOID,		 JSONOID,
									  JSONBOID,	  BYTEAOID,	   INETOID};
	Oid function;

	getTypeInputInfo(type, &function, &input->parameter);
	fmgr_info(function, &input->function);
	input->typmod = typmod;
	input->only_computes = false;
	for (size_t i = 0; i < lengthof(plain_types); i++)
		input->only_computes |= type == plain_types[i];
}

static void
call_input(void *arg)
{
	Call *call = arg;

	call->value = InputFunctionCall(&call->input->function, call->text, call->input->parameter,
									call->input->typmod);
}

/*
 * An error context callback that relabels an input function's error as invalid text.  To some
 * types, such as jsonpath and regclass, bad input is a syntax error or an unknown name.  Others,
 * such as hstore, give their errors no code.
 */
static void
blame_data(void *arg)
{
	if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
		ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		geterrcode() == ERRCODE_INTERNAL_ERROR)
		errcode(ERRCODE_INVALID_TEXT_REPRESENTATION);
}

static void
call_any_input(void *arg)
{
	ErrorContextCallback callback = {error_context_stack, blame_data};

	error_context_stack = &callback;
	call_input(arg);
	error_context_stack = callback.previous;
}

/* To jsonb, an escape that the database's encoding has no conversion for is a missing feature. */
static bool
is_fault_of_text(int sqlstate)
{
	return ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_DATA_EXCEPTION ||
		   sqlstate == ERRCODE_FEATURE_NOT_SUPPORTED ||
		   ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_PROGRAM_LIMIT_EXCEEDED;
}

static bool
call_and_catch(Call *call)
{
	MemoryContext context = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;
	volatile bool fits = true;

	PG_TRY();
	{
		call_input(call);
	}
	PG_CATCH();
	{
		if (!is_fault_of_text(geterrcode()))
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
		fits = false;
	}
	PG_END_TRY();
	return fits;
}

/* False if the text is not a value of the type.  Call in a short-lived memory context. */
bool
input_try(TypeInput *input, char *text, Datum *value)
{
	Call call = {input, text};
	bool fits =
		input->only_computes ? call_and_catch(&call) : attempt(call_any_input, &call) == NULL;

	*value = call.value;
	return fits;
}
