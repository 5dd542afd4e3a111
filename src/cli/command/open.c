/*
 * How commands begin: with the project, its findings, the connection and the selection.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/config.h"
#include "cli/project/finding.h"
#include "cli/project/lint.h"
#include "cli/project/select.h"
#include "cli/server/script.h"
#include "cli/util/text.h"

static void
stop_at_findings(void)
{
	if (finding_count() == 0)
		return;
	findings_print();
	say("%s.", plural(finding_count(), "finding"));
	output_finish(EXIT_FAILURE);
}

/* Open a project, reading only dlt.yml.  Findings end pgdlt. */
Project *
open_project(const Options *options, const Target **target)
{
	Project *project = project_open(options->folder);
	Array names = {0};

	stop_at_findings();
	array_each(Target, known, &project->targets)
	{
		array_add(&names, known->name);
		array_each(Setting, variable, &options->variables)
			array_add(&known->variables, variable);
	}
	*target = config_target(project, options->target ? options->target : project->default_target);
	if (*target == NULL)
		fail(EXIT_USAGE,
			 psprintf("The targets are: %s.  Add others in dlt.yml.", texts_join(&names, ", ")),
			 "there is no target \"%s\"", options->target);
	if (options->defers && *(*target)->prefix == '\0')
		fail(EXIT_USAGE, "Add --target dev.", "--defer needs a development target");
	return project;
}

/* Read and lint a whole project.  Findings end pgdlt, since nothing else can be trusted then. */
Project *
open_clean_project(const Options *options, const Target **target)
{
	Project *project = open_project(options, target);

	project_read(project);
	lint_project(project, *target);
	stop_at_findings();
	return project;
}

bool
wants_modified(const Options *options)
{
	return selectors_want_modified(&options->selectors) ||
		   selectors_want_modified(&options->exclusions) ||
		   selectors_want_modified(&options->resets) || selectors_want_modified(&options->keeps);
}

Site *
connect_site(const Options *options, Project *project, const Target *target)
{
	ConnectionOptions connection = options->connection;
	Site *site;

	connection.dbname = connection.dbname ? connection.dbname : target->database;
	server_connect(&connection);
	site = site_open(project, target);
	if (wants_modified(options))
	{
		Array modified = script_find_modified(site, &project->datasets, true);

		array_each(Entry, dataset, &modified)
			dataset->is_modified = true;
	}
	return site;
}

/* Read and lint the project, connect, and set is_selected in its datasets. */
Site *
open_selection(const Options *options)
{
	const Target *target;
	Project *project = open_clean_project(options, &target);
	Site *site = connect_site(options, project, target);

	select_datasets(project, &options->selectors, &options->exclusions);
	return site;
}
