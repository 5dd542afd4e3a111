/*
 * Errors: placing them in the user's text, and surviving the ones that data can cause.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/resowner.h"

#include "util/errors.h"

/* The user's text is an argument, not the statement, so report it as an internal query. */
static void
move_position(void *arg)
{
	const UserText *state = arg;
	int position = geterrposition();

	if (position <= 0)
		return;
	errposition(0);
	internalerrposition(Max(1, Min(position - state->prefix, pg_mbstrlen(state->text) + 1)));
	internalerrquery(state->text);
}

void
user_text_begin(UserText *state, const char *text, const char *prefix)
{
	state->text = text;
	state->prefix = pg_mbstrlen(prefix);
	state->callback.callback = move_position;
	state->callback.arg = state;
	state->callback.previous = error_context_stack;
	error_context_stack = &state->callback;
}

void
user_text_end(const UserText *state)
{
	error_context_stack = state->callback.previous;
}

/* What a library has said, in no known encoding, made fit for a message. */
char *
foreign_text(const char *text)
{
	char *copy = pstrdup(text);

	for (char *c = copy; *c != '\0'; c++)
		*c = *c >= ' ' && *c <= '~' ? *c : '?';
	return copy;
}

/* Anything but trouble with the server itself, for which trying another way is no cure. */
static bool
may_come_from_data(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return false;
		default:
			return true;
	}
}

/*
 * Do some work in a subtransaction.  If it fails, undo it and return the error; else return NULL.
 * It runs in the caller's memory context.
 */
ErrorData *
attempt_anything(void (*work)(void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		work(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/* The same, but only for a failure that data can cause. */
ErrorData *
attempt(void (*work)(void *), void *arg)
{
	ErrorData *error = attempt_anything(work, arg);

	if (error != NULL && !may_come_from_data(error->sqlerrcode))
		ReThrowError(error);
	return error;
}

/* The same, for any failure but a cancellation, a wait for a lock, or a lack of resources. */
ErrorData *
attempt_unless_interrupted(void (*work)(void *), void *arg)
{
	ErrorData *error;
	int category;

	/* A subtransaction cannot begin while the caller's invalidations are pending. */
	CommandCounterIncrement();
	error = attempt_anything(work, arg);
	category = error ? ERRCODE_TO_CATEGORY(error->sqlerrcode) : 0;
	if (error != NULL &&
		(error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		 category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
		 category == ERRCODE_INSUFFICIENT_RESOURCES || category == ERRCODE_SYSTEM_ERROR))
		ReThrowError(error);
	return error;
}
