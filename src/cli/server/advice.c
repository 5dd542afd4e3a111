/*
 * The server's hints, for someone who has only pgdlt and files.  One that is not recognised stays
 * as it is.
 */
#include "postgres_fe.h"

#include "cli/server/advice.h"
#include "cli/util/setting.h"
#include "cli/util/text.h"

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
	setting_add(&development_schemas, psprintf(" %s.", quote_name(schema)), owner);
}

void
advice_adapt(Problem *problem)
{
	for (size_t i = 0; i < lengthof(spellings) && problem->hint != NULL; i++)
		problem->hint = text_replace(problem->hint, spellings[i].name, spellings[i].value);
	if (text_equal(problem->sqlstate, "55P03"))
		problem->hint = "A long transaction is in the way.  Try again, or wait longer with "
						"PGOPTIONS='-c lock_timeout=10min'.";
	array_each(Setting, schema, &development_schemas)
	{
		if (strstr(problem->message, schema->name) ||
			(problem->detail && strstr(problem->detail, schema->name)))
			problem->hint = psprintf("That is a development copy.  Its owner, %s, can remove it "
									 "with \"pgdlt drop --target dev\".",
									 schema->value);
	}
}
