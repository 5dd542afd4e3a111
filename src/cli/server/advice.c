/*
 * The server's hints, adapted for someone who has only pgdlt and files.
 */
#include "postgres_fe.h"

#include "cli/server/advice.h"
#include "cli/server/connection.h"
#include "cli/util/setting.h"
#include "cli/util/text.h"

/* Arguments in SQL, and how a user of pgdlt gives them.  This is only for display. */
static const Setting spellings[] = {
	{"name it in the argument reset", "name it with --reset"},
	{"name it in the argument keep_rows", "name it with --keep-rows"},
	{"allow_loss => true", "--allow-loss"},
	{"full_refresh => true", "--full-refresh"},
	{"allow_reset => true", "pipelines.reset.allowed = true"},
	{"refresh_policy => 'auto'", "REFRESH POLICY AUTO"}};

static Array development_schemas; /* of Setting: each with its owner */

/* For a schema of some other target, whose copies may be in the way. */
void
advice_note_development(const char *schema, const char *owner)
{
	setting_add(&development_schemas, schema, owner);
}

void
advice_adapt(Problem *problem)
{
	const char *owner;

	if (problem->hint != NULL)
	{
		for (size_t i = 0; i < lengthof(spellings); i++)
			problem->hint = text_replace(problem->hint, spellings[i].name, spellings[i].value);
	}
	if (text_equal(problem->sqlstate, LOCK_NOT_AVAILABLE))
		problem->hint = "A long transaction is in the way.  Try again, or wait longer with "
						"PGOPTIONS='-c lock_timeout=10min'.";

	/* When a reader is in the way, the error gives that reader's schema. */
	owner = problem->schema ? setting_value(&development_schemas, problem->schema) : NULL;
	if (owner != NULL && (text_equal(problem->sqlstate, DEPENDENT_OBJECTS_STILL_EXIST) ||
						  text_equal(problem->sqlstate, OBJECT_NOT_IN_PREREQUISITE_STATE)))
		problem->hint = psprintf("That is a development copy.  Its owner, %s, can remove it "
								 "with \"pgdlt drop --target dev\".",
								 owner);
}
