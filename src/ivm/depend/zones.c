/*
 * What the rules of time zones add to a fingerprint.
 *
 * Text and data can name any zone, so a query that converts a time with a zone rests on the whole
 * tz database.  That comes with the server, unless it was built to use the system's.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "ivm/depend/survey.h"

#define SYSTEM_OPTION "--with-system-tzdata="

bool
type_has_time_zone(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMETZOID || type == TSTZRANGEOID ||
		   type == TSTZMULTIRANGEOID;
}

/*
 * May a built-in function use a time zone?  One that uses the session's is stable, but one that is
 * given a zone's name may be immutable.
 */
bool
function_may_use_time_zone(Oid function)
{
	const char *name;

	if (!OidIsValid(function) || function >= FirstGenbkiObjectId || get_func_nargs(function) == 0)
		return false;
	name = get_func_name(function);
	return func_volatile(function) == PROVOLATILE_STABLE || strcmp(name, "timezone") == 0 ||
		   strncmp(name, "date_", 5) == 0;
}

/*
 * The first line of the file, which has the version; or NULL.  A process keeps each zone that it or
 * the postmaster has read, so one that is older than the file may have other rules, and says so.
 */
static char *
describe_version_file(const char *folder, const char *name)
{
	char *path = psprintf("%s/%s", folder, name);
	char version[NAMEDATALEN] = "";
	struct stat status;
	TimestampTz installed_at;
	FILE *file;

	if (stat(path, &status) != 0 || (file = AllocateFile(path, "r")) == NULL)
		return NULL;
	if (fgets(version, sizeof(version), file) == NULL)
		version[0] = '\0';
	FreeFile(file);
	installed_at = time_t_to_timestamptz(status.st_ctime);
	return psprintf("%s %d %d", version, installed_at > PgStartTime,
					installed_at > MyStartTimestamp);
}

static const char *
describe_rules(void)
{
	const char *option = strstr(CONFIGURE_ARGS, SYSTEM_OPTION);
	char *version = NULL;

	if (option != NULL)
	{
		const char *value = option + strlen(SYSTEM_OPTION);
		char *folder = pnstrdup(value, strcspn(value, "'"));

		version = describe_version_file(folder, "tzdata.zi");
		if (version == NULL)
			version = describe_version_file(folder, "+VERSION");
	}
	return version != NULL ? version : GetConfigOption("server_version_num", false, false);
}

/*
 * Note the version of the tz database, if the queries rest on it.  Call at the end of the pass for
 * the details.
 */
void
survey_time_zones(Survey *survey)
{
	if (survey->has_zoned_type && survey->may_use_zone)
		survey_note(survey, psprintf("time zones %s", describe_rules()));
}
