/*
 * pgdlt deploy, and pgdlt plan, which is the same transaction as a dry run.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/select.h"
#include "cli/server/defer.h"
#include "cli/server/deployed.h"
#include "cli/server/pipelines.h"
#include "cli/server/script.h"
#include "cli/server/streams.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

#define EMPTIED "it is emptied, and will be loaded again"
#define ORPHANED "no file of this project declares it; it is left alone"

typedef struct Deployment
{
	const Options *options;
	Site *site;
	const char *key; /* of its rows in the JSON object */
	bool is_plan;
	Array datasets;
	Table table;
	Array actions;
	int changes;
} Deployment;

static void
add_action(Deployment *self, const char *name, const char *action, const char *reason)
{
	bool is_unchanged = strcmp(action, "unchanged") == 0;

	table_add(&self->table, (const char *[]){name, action, reason}, !is_unchanged);
	array_add(&self->actions, action);
	self->changes += !is_unchanged && strcmp(action, "orphan") != 0;
}

static void
add_actions(Deployment *self, const PGresult *result, Array *emptied)
{
	for (int row = 0; row < PQntuples(result); row++)
	{
		const char *name = result_text(result, row, "dataset");
		const char *reason = result_text(result, row, "reason");
		const char *changed = result_text(result, row, "changed_text");
		int index = texts_index(emptied, name);

		if (index >= 0)
		{
			/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it has that item */
			emptied->items[index] = emptied->items[--emptied->count];
			add_action(self, name, "rebuild",
					   changed ? psprintf("changed: %s; " EMPTIED, changed) : EMPTIED);
		}
		else if (result_bool(result, row, "rebuilds"))
			add_action(self, name, "rebuild", reason);
		else
			add_action(self, name, result_text(result, row, "action"), reason);
	}
	array_each(char, name, emptied)
		add_action(self, name, "rebuild", EMPTIED);
}

/* What the deploy has changed, as Deployed from before it. */
static Array
find_replaced(const PGresult *result, const Array *deployed)
{
	Array replaced = {0};

	for (int row = 0; row < PQntuples(result); row++)
	{
		const Deployed *dataset = array_find(deployed, result_text(result, row, "dataset"));

		if (dataset != NULL && text_equal(result_text(result, row, "action"), "replace"))
			array_add(&replaced, dataset);
	}
	return replaced;
}

/* Add the names of the streaming tables among these entries that have been deployed. */
static Array
with_streams(Array names, const Array *entries)
{
	array_each(Entry, dataset, entries)
	{
		if (dataset->kind == ENTRY_STREAMING_TABLE && dataset->built.exists)
			array_add(&names, dataset->built.name);
	}
	return names;
}

static void
apply_datasets(Deployment *self)
{
	const Site *site = self->site;
	Array resets = select_matches(site->project, &self->options->resets);
	Array deployed = deployed_read(site);
	Array keeps = select_matches(site->project, &self->options->keeps);
	bool allows_loss = site->is_development || self->options->allows_loss;
	Array emptied = site->is_development ? (Array){0} : with_streams((Array){0}, &resets);
	const PGresult *result =
		script_deploy(site, &self->datasets, site->is_development ? &self->datasets : &resets,
					  &keeps, &emptied, allows_loss);

	/* A copy is there to show what the files give, so each stream that a change reaches is reset.
	 */
	if (site->is_development)
	{
		Array replaced = find_replaced(result, &deployed);
		Array names = with_streams(streams_below(&replaced), &resets);

		emptied = streams_reset(&names, allows_loss);
	}
	add_actions(self, result, &emptied);
	array_each(Deployed, orphan, &deployed)
	{
		if (orphan->orphan_layer != NULL)
			add_action(self, orphan->vertex.name, "orphan", ORPHANED);
	}
	array_each(char, name, &site->orphan_views)
		add_action(self, name, "orphan", ORPHANED);
	table_finish(&self->table);
}

static void
apply(Deployment *self)
{
	Site *site = self->site;
	bool creates_extension = !site->has_extension;
	int pipelines;

	self->table = (Table){
		self->key, (Column[]){{"dataset"}, {"action", .is_status = true}, {"reason"}, {NULL}}};
	self->datasets = selected_datasets(site->project);
	progress_show(0, self->datasets.count, self->is_plan ? "planning" : "deploying");
	server_run("BEGIN ISOLATION LEVEL READ COMMITTED");

	/* Two deploys that created the same things at once would fail or deadlock. */
	if (!self->is_plan)
		PQclear(server_query("SELECT pg_catalog.pg_advisory_xact_lock("
							 "pg_catalog.hashtext('pgdlt'), pg_catalog.hashtext($1))",
							 PARAMETERS(site->prefix)));

	/* While it waits for a table, the table's writers wait behind it. */
	server_run("SELECT pg_catalog.set_config(name, '10s', true) FROM pg_catalog.pg_settings"
			   " WHERE name = 'lock_timeout' AND source = 'default'");
	if (creates_extension)
		site_create_extension(site);
	if (self->is_plan)
		server_run("SELECT dlt_internal.begin_dry_run()");
	if (site->is_development)
		site_claim_schemas(site, &self->datasets);
	apply_datasets(self);
	if (site->is_development)
		defer_print(site, &self->datasets);
	pipelines = pipelines_declare(site, &self->datasets);
	self->changes += pipelines;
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
		defer_as_deployed(site);
	bind_references(options, site);
	apply(&self);
	say("%s", "");
}
