/*
 * pgdlt status.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/select.h"
#include "cli/server/defer.h"
#include "cli/server/deployed.h"
#include "cli/server/script.h"
#include "cli/util/table.h"

static void
add_row(Table *table, Array *states, const Deployed *row, const char *file)
{
	table_add(table,
			  (const char *[]){row->vertex.name, row->kind, row->pipeline, row->state, file,
							   row->last_refresh, row->last_method, row->pending_rows,
							   row->staleness, row->last_error},
			  true);
	array_add(states, row->state);
}

/* For what dlt.datasets does not show. */
static Deployed
stand_in(const Entry *dataset)
{
	return (Deployed){.vertex.name = dataset->built.name,
					  .kind = entry_kind_name(dataset),
					  .pipeline = dataset->built.pipeline,
					  .state = !dataset->built.exists	   ? "not deployed" :
							   dataset->kind == ENTRY_VIEW ? "view" :
															 "unknown"};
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
										  {"last_error"},
										  {NULL}}};
	Array states = {0};
	Array modified;

	/* Nothing is about to be built. */
	array_each(Entry, dataset, &selected)
		dataset->is_selected = false;
	defer_as_deployed(site);
	modified = script_find_modified(site, &selected, false);
	array_each(Entry, dataset, &selected)
	{
		const Deployed *found = deployed_find(&deployed, dataset);
		Deployed row = found ? *found : stand_in(dataset);

		add_row(&table, &states, &row,
				!dataset->built.exists			   ? "new" :
				array_contains(&modified, dataset) ? "modified" :
													 "unchanged");
	}
	array_each(Deployed, orphan, &deployed)
	{
		if (orphan->orphan_layer != NULL && options->selectors.count == 0)
			add_row(&table, &states, orphan, "orphan");
	}
	array_each(char, name, &site->orphan_views)
	{
		if (options->selectors.count == 0)
			add_row(&table, &states, &(Deployed){{name}, "view", .state = "view"}, "orphan");
	}
	table_finish(&table);
	say("Target %s: %s.", printable(site->target->name), table_tally(&states));
	return EXIT_SUCCESS;
}
