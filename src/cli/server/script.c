/*
 * Datasets' files as one script of Pipeline SQL.
 *
 * They go in one call, so that a column can be retyped together with its readers in other layers.
 * The text is sent as it stands, with references as variables, so that the line and column of an
 * error lead back to the file.
 */
#include "postgres_fe.h"

#include "cli/project/file.h"
#include "cli/server/connection.h"
#include "cli/server/script.h"
#include "cli/util/text.h"

/* It takes the place of a deferred reference's first letter, to make it another variable. */
#define DEFERRED_MARK '@'

typedef struct Script
{
	const Array *datasets;
	StringInfoData text;
	int line;		  /* that comes next */
	int *first_lines; /* of each dataset's file */
	Array variables;  /* as members of a JSON object */
} Script;

static void
add_text(Script *self, const char *text)
{
	appendStringInfoString(&self->text, text);
	self->line += line_at(text, strlen(text)) - 1;
}

static void
add_variable(Script *self, const char *name, const char *value)
{
	array_add(&self->variables, psprintf("%s: %s", json_string(name), json_string(value)));
}

static void
add_file(Script *self, const Entry *dataset, bool in_production)
{
	char *text = pg_strdup(dataset->text);

	array_each(Reference, reference, &dataset->references)
	{
		const Entry *entry = reference->entry;
		char *name = pg_strdup(reference->name);

		if (entry == NULL)
			continue;
		if (reference->is_deferred)
			text[reference->offset + strlen("${")] = *name = DEFERRED_MARK;
		add_variable(self, name,
					 in_production || reference->is_deferred ? entry->production.name :
															   entry->built.name);
	}
	add_text(self, text);
	add_text(self, "\n;\n");
}

static Script *
make_script(const Site *site, const Array *datasets, bool in_production)
{
	Script *self = pg_malloc(sizeof(Script));
	const Target *target =
		in_production && site->is_development ? site->project->targets.items[0] : site->target;

	*self = (Script){datasets, .line = 1, .first_lines = pg_malloc(sizeof(int) * datasets->count)};
	initStringInfo(&self->text);

	/* A variable that production lacks keeps this target's value. */
	array_each(Setting, variable, &site->target->variables)
		add_variable(self, variable->name, variable->value);
	array_each(Setting, variable, &target->variables)
		add_variable(self, variable->name, variable->value);
	array_each(Entry, dataset, datasets)
	{
		const Copy *copy = in_production ? &dataset->production : &dataset->built;

		add_text(self, psprintf("USE PIPELINE %s; USE SCHEMA %s;\n", quote_name(copy->pipeline),
								quote_name(copy->schema)));
		self->first_lines[dataset_index] = self->line;
		add_file(self, dataset, in_production);
	}
	return self;
}

/* Turn the error's position in the script, if it has one, into a place in a file. */
static void
place_problem(const Script *self, Problem *problem)
{
	const char *at = self->text.data;
	int line = 1;

	if (problem->script_position == 0)
		return;
	problem->column = 1;
	for (int i = 1; i < problem->script_position && *at != '\0'; i++)
	{
		problem->column++;
		if (*at == '\n')
		{
			line++;
			problem->column = 1;
		}
		at += server_character_length(at);
	}
	array_each(Entry, dataset, self->datasets)
	{
		if (self->first_lines[dataset_index] > line)
			break;
		problem->file = dataset->file;
		problem->line = Min(line - self->first_lines[dataset_index] + 1,
							line_at(dataset->text, strlen(dataset->text)));
	}
}

/* The query's first two parameters are the script and its variables; any others follow. */
static PGresult *
send_script(const Script *self, const char *sql, const Array *others)
{
	Array values = {0};
	Problem problem;
	PGresult *result;

	array_add(&values, self->text.data);
	array_add(&values, psprintf("{%s}", texts_join(&self->variables, ",")));
	array_each(char, value, others)
		array_add(&values, value);
	server_run("SET dlt.script_error_prefix = off");
	result = server_try(&problem, sql, values.count, (const char **) values.items);
	if (result != NULL)
		return result;
	place_problem(self, &problem);
	if (problem.hint == NULL && text_equal(problem.sqlstate, UNDEFINED_TABLE) &&
		problem.file != NULL)
		problem.hint = "If it is a source, create it, or give its true name in sources.yml and its "
					   "schema under \"schemas\" in dlt.yml.";
	fail_with(EXIT_FAILURE, &problem);
}

static const char *
selected_names(const Array *datasets)
{
	Array names = {0};

	array_each(Entry, dataset, datasets)
	{
		if (dataset->is_selected)
			array_add(&names, dataset->built.name);
	}
	return json_strings(&names);
}

/*
 * The rows of dlt.deploy, without orphans.  The arrays are of Entry, but for the names of
 * the tables that are to be loaded afresh even if they have not changed.
 */
PGresult *
script_deploy(const Site *site, const Array *datasets, const Array *resets, const Array *keeps,
			  const Array *reloads, bool allows_loss)
{
	Array arguments = {0};

	array_add(&arguments, selected_names(resets));
	array_add(&arguments, selected_names(keeps));
	array_add(&arguments, allows_loss ? "true" : "false");
	array_add(&arguments, texts_join(reloads, ","));
	return send_script(make_script(site, datasets, false),
					   "SELECT *, pg_catalog.array_to_string(changed, ', ') AS changed_text"
					   " FROM dlt_internal.deploy($1, variables => $2,"
					   " reset => ARRAY(SELECT pg_catalog.json_array_elements_text($3)),"
					   " keep_rows => ARRAY(SELECT pg_catalog.json_array_elements_text($4)),"
					   " allow_loss => $5, then_reset => NULLIF($6, '')) WHERE action <> 'orphan'",
					   &arguments);
}

/* Those of the datasets that were not deployed from their files as they are now. */
Array
script_find_modified(const Site *site, const Array *datasets, bool in_production)
{
	Array modified = {0};
	Array statuses;

	if (!site->has_extension)
		return *datasets;
	statuses =
		result_settings(send_script(make_script(site, datasets, in_production),
									"SELECT * FROM dlt.diff($1, variables => $2)", &(Array){0}));
	array_each(Entry, dataset, datasets)
	{
		const Setting *status =
			array_find(&statuses, in_production ? dataset->production.name : dataset->built.name);

		if (status == NULL || strcmp(status->value, "unchanged") != 0)
			array_add(&modified, dataset);
		if (status != NULL && strcmp(status->value, "unknown") == 0)
			warn("warning",
				 psprintf("%s counts as modified, since you may not read it", status->name), NULL);
	}
	return modified;
}
