/*
 * The pipelines' options, from dlt.yml to the database.
 *
 * If the file has "pipelines", it speaks for all of the project's, and what it leaves out has its
 * default.  Only those that differ are declared, so that a schedule keeps its next time.
 */
#include "postgres_fe.h"

#include "cli/server/connection.h"
#include "cli/server/pipelines.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

/* "changed" names the options that differ, and "wanted" has them as dlt.create_pipeline does. */
#define DECLARE_IF_CHANGED                                                                         \
	"WITH wanted (mode, schedule, max_workers, retries, notify) AS ("                              \
	"  SELECT coalesce($2, 'triggered'), coalesce($3, ''), coalesce($4::integer, 2),"              \
	"    coalesce($5::integer, 3), ARRAY(SELECT pg_catalog.json_array_elements_text($6))),"        \
	" compared AS MATERIALIZED ("                                                                  \
	"  SELECT w.*, pg_catalog.concat_ws(', ',"                                                     \
	"    CASE WHEN w.mode <> coalesce(p.mode, 'triggered') THEN 'mode' END,"                       \
	"    CASE WHEN w.schedule <> coalesce(p.schedule, '') THEN 'schedule' END,"                    \
	"    CASE WHEN w.max_workers <> coalesce(p.max_workers, 2) THEN 'max_workers' END,"            \
	"    CASE WHEN w.retries <> coalesce(p.retries, 3) THEN 'retries' END,"                        \
	"    CASE WHEN w.notify <> coalesce(p.notify, '{}') THEN 'notify' END) AS changed"             \
	"  FROM wanted w LEFT JOIN dlt.pipelines p ON p.pipeline = $1)"                                \
	" SELECT changed, dlt.create_pipeline(pg_catalog.quote_ident($1), mode => mode,"               \
	"   schedule => schedule, max_workers => max_workers, retries => retries, notify => notify)"   \
	" FROM compared WHERE changed <> ''"

/* Declare a pipeline if its options differ.  Returns the names of those that did, or NULL. */
static const char *
declare(const Project *project, const char *name)
{
	static const PipelineOptions defaults = {.line = 1};
	const PipelineOptions *options = array_find(&project->pipelines, name);
	const PGresult *result;
	Problem problem;

	options = options ? options : &defaults;
	result = server_try(&problem, DECLARE_IF_CHANGED,
						PARAMETERS(name, options->mode, options->schedule, options->max_workers,
								   options->retries, json_strings(&options->notify)));
	if (result != NULL)
		return PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : NULL;
	problem.file = project->config_file;
	problem.line = options->line;
	problem.column = 1;
	fail_with(EXIT_FAILURE, &problem);
}

/*
 * Declare the datasets' pipelines, and return how many changed.  A development target declares
 * none, so that it runs on no schedule.
 */
int
pipelines_declare(const Site *site, const Array *datasets)
{
	Table table = {"pipelines", (Column[]){{"pipeline"}, {"changed"}, {NULL}}};
	Array names = {0};

	array_each(Entry, dataset, datasets)
	{
		if (site->project->declares_pipelines && !site->is_development &&
			texts_index(&names, dataset->built.pipeline) < 0)
			array_add(&names, dataset->built.pipeline);
	}
	array_each(char, name, &names)
	{
		const char *changed = declare(site->project, name);

		if (changed != NULL)
			table_add(&table, (const char *[]){name, changed}, true);
	}
	table_finish(&table);
	return table.objects.count;
}
