/*
 * pgdlt lint.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/finding.h"

int
command_lint(const Options *options)
{
	const Target *target;
	const Project *project = open_clean_project(options, &target);

	findings_print();
	say("%s in %s and %s.", paint(COLOUR_GREEN, "No findings"),
		plural(project->datasets.count, "dataset"), plural(project->sources.count, "source"));
	return EXIT_SUCCESS;
}
