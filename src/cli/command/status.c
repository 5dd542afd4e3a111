/*
 * pgdlt status.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/select.h"
#include "cli/server/connection.h"
#include "cli/server/defer.h"
#include "cli/server/deployed.h"
#include "cli/server/script.h"
#include "cli/server/warnings.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

static void
add_row(Table *table, Array *states, const Deployed *row, const char *file)
{
	table_add(table,
			  (const char *[]){row->vertex.name, row->kind, row->pipeline, row->state, file,
							   row->last_refresh, row->last_method, row->pending_rows,
							   row->staleness, row->blocked_by, row->blocked_by_json,
							   row->last_error},
			  true);
	array_add(states, row->state);
}

/* A row for an entry that dlt.datasets does not show. */
static Deployed
row_from_file(const Entry *dataset)
{
	Deployed row = {.vertex.name = dataset->built.name,
					.kind = entry_kind_name(dataset),
					.pipeline = dataset->built.pipeline,
					.state = "not deployed"};

	if (dataset->built.exists)
		row.state = dataset->kind == ENTRY_VIEW ? "view" : "unknown";
	return row;
}

/* The broken expectations of the datasets that are shown. */
static Array
find_warnings(const Array *shown)
{
	Array warnings = {0};
	Array all;

	if (shown->count == 0)
		return warnings;
	all = warnings_read();
	array_each(Warning, warning, &all)
	{
		array_each(Deployed, dataset, shown)
		{
			if (strcmp(dataset->vertex.name, warning->dataset) == 0)
				array_add(&warnings, warning);
		}
	}
	return warnings;
}

static void
warn_of_stalled_pipelines(const Array *shown)
{
	Array pipelines = {0};
	Array stalled = {0};

	array_each(Deployed, dataset, shown)
		array_add(&pipelines, dataset->pipeline);
	if (shown->count > 0)
	{
		const PGresult *result = server_query(
			"SELECT pipeline FROM dlt.pipelines WHERE state = 'stalled' ORDER BY 1", NO_PARAMETERS);

		for (int row = 0; row < PQntuples(result); row++)
		{
			if (texts_index(&pipelines, PQgetvalue(result, row, 0)) >= 0)
				array_add(&stalled, PQgetvalue(result, row, 0));
		}
	}
	array_each(char, pipeline, &stalled)
		warn(
			"warning",
			psprintf("pipeline %s is stalled: it should run, and no process runs it", pipeline),
			"Check that dlt is in shared_preload_libraries, that max_worker_processes leaves a slot, and that its role exists.");
	json_set("stalled_pipelines", json_strings(&stalled));
}

int
command_status(const Options *options)
{
	const Site *site = open_selection(options);
	Array selected = selected_datasets(site->project);
	Array deployed = deployed_read(site);
	Table table = {"datasets", (Column[]){{"dataset"},
										  {"kind", .is_json_only = true},
										  {"pipeline", .is_json_only = true},
										  {"state", .is_status = true},
										  {"file", .is_status = true},
										  {"last_refresh"},
										  {"last_method"},
										  {"pending_rows", .is_number = true},
										  {"staleness", .is_number = true, .is_json_only = true},
										  {"blocked_by", .is_text_only = true},
										  {"blocked_by", .is_number = true, .is_json_only = true},
										  {"last_error"},
										  {NULL}}};
	Array states = {0};
	Array shown = {0}; /* of Deployed */
	Array modified;
	Array warnings;
	const char *warned;

	deployed_read_states(&deployed);

	/* Nothing is about to be built. */
	array_each(Entry, dataset, &selected)
		dataset->is_selected = false;
	defer_as_deployed(site);
	modified = script_find_modified(site, &selected, false);
	array_each(Entry, dataset, &selected)
	{
		const Deployed *found = deployed_find(&deployed, dataset);
		Deployed row = found ? *found : row_from_file(dataset);
		const char *file = array_contains(&modified, dataset) ? "modified" : "unchanged";

		if (found != NULL)
			array_add(&shown, found);
		add_row(&table, &states, &row, dataset->built.exists ? file : "new");
	}
	array_each(Deployed, orphan, &deployed)
	{
		if (orphan->orphan_layer == NULL || options->selectors.count > 0)
			continue;
		array_add(&shown, orphan);
		add_row(&table, &states, orphan, "orphan");
	}
	array_each(char, name, &site->orphan_views)
	{
		if (options->selectors.count == 0)
			add_row(&table, &states, &(Deployed){{name}, "view", .state = "view"}, "orphan");
	}
	table_finish(&table);
	warnings = find_warnings(&shown);
	warned = warnings_print(&warnings);
	warn_of_stalled_pipelines(&shown);
	say("Target %s: %s%s.", printable(site->target->name), table_tally(&states), warned);
	return EXIT_SUCCESS;
}
