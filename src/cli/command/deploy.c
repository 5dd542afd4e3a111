/*
 * pgdlt deploy, and pgdlt plan, which is the same transaction rolled back.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/select.h"
#include "cli/server/defer.h"
#include "cli/server/deployed.h"
#include "cli/server/pipelines.h"
#include "cli/server/script.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

typedef struct Deployment
{
	const Options *options;
	Site *site;
	const char *key; /* of its rows in the JSON object */
	bool is_plan;
	Array datasets;
	Array actions;
	int changes;
} Deployment;

/* A full refresh of a development copy is leave to empty it. */
static Array
find_resets(const Deployment *self)
{
	Array resets = {0};

	array_each(char, name, &self->options->resets)
	{
		const Entry *dataset = select_one(self->site->project, name);

		if (!dataset->is_selected)
			fail(EXIT_USAGE, "Select it too.", "--reset names %s, which is not selected", name);
		array_add(&resets, dataset);
	}
	return self->options->is_full_refresh ? self->datasets : resets;
}

static void
add_action(Deployment *self, Table *table, const char *name, const char *action, const char *reason)
{
	bool is_unchanged = strcmp(action, "unchanged") == 0;

	if (reason != NULL && (strstr(reason, "be rebuilt") || strstr(reason, "is emptied")))
		action = "rebuild";
	table_add(table, (const char *[]){name, action, reason}, !is_unchanged);
	array_add(&self->actions, action);
	self->changes += !is_unchanged && strcmp(action, "orphan") != 0;
}

static void
apply_datasets(Deployment *self)
{
	Table table = {self->key,
				   (Column[]){{"dataset"}, {"action", .is_status = true}, {"reason"}, {NULL}}};
	Array resets = find_resets(self);
	Array deployed = deployed_read(self->site);
	const PGresult *result = script_deploy(self->site, &self->datasets, &resets);

	for (int row = 0; row < PQntuples(result); row++)
		add_action(self, &table, result_text(result, row, "dataset"),
				   result_text(result, row, "action"), result_text(result, row, "reason"));
	array_each(Deployed, orphan, &deployed)
	{
		if (orphan->orphan_layer != NULL)
			add_action(self, &table, orphan->vertex.name, "orphan",
					   "no file of this project declares it; it is left alone");
	}
	table_finish(&table);
}

static void
apply(Deployment *self)
{
	Site *site = self->site;
	bool creates_extension = !site->has_extension;
	int pipelines;

	self->datasets = selected_datasets(site->project);
	progress_show(0, self->datasets.count, self->is_plan ? "planning" : "deploying");
	server_run("BEGIN ISOLATION LEVEL READ COMMITTED");

	/* Two that created the same things at once would fail or deadlock. */
	PQclear(server_query("SELECT pg_catalog.pg_advisory_xact_lock("
						 "pg_catalog.hashtext('pgdlt'), pg_catalog.hashtext($1))",
						 PARAMETERS(site->prefix)));
	if (creates_extension)
		site_create_extension(site);
	if (site->is_development)
		site_claim_schemas(site, &self->datasets);
	apply_datasets(self);
	if (site->is_development)
		defer_print(site, &self->datasets);
	self->changes += pipelines = pipelines_declare(site, &self->datasets);
	server_run(self->is_plan ? "ROLLBACK" : "COMMIT");
	say("%s target %s: %s%s%s.", self->is_plan ? "Plan for" : "Deployed to",
		printable(site->target->name), table_tally(&self->actions),
		pipelines > 0 ? psprintf("; new options for %s", plural(pipelines, "pipeline")) : "",
		creates_extension ? "; and CREATE EXTENSION dlt" : "");
}

static void
bind_references(const Options *options, const Site *site)
{
	if (options->defers)
		defer_to_production(site, options->favors_state);
	else
		defer_add_missing(site);
}

int
command_plan(const Options *options)
{
	Deployment self = {options, open_selection(options), "datasets", .is_plan = true};

	bind_references(options, self.site);
	apply(&self);
	if (options->checks && self.changes > 0)
		fail(EXIT_FAILURE, "Run \"pgdlt deploy\".", "the database is behind the files");
	return EXIT_SUCCESS;
}

int
command_deploy(const Options *options)
{
	Deployment self = {options, open_selection(options), "datasets"};

	bind_references(options, self.site);
	apply(&self);
	return EXIT_SUCCESS;
}

/* Deploy the selection to a development target.  Unlike a deploy, this keeps what is deferred. */
void
deploy_for_run(const Options *options, Site *site)
{
	Deployment self = {options, site, "deployed"};

	if (!options->defers)
	{
		Array deployed = deployed_read(site);

		defer_as_deployed(site, &deployed);
	}
	bind_references(options, site);
	apply(&self);
	say("%s", "");
}
