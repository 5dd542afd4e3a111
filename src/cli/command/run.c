/*
 * pgdlt run.
 *
 * As in a background update, each dataset commits by itself and a failure skips only what is
 * downstream.  The server is never asked to refresh upstream, because that would lead from a
 * development target into production.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/select.h"
#include "cli/server/deployed.h"
#include "cli/server/script.h"
#include "cli/server/warnings.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

#define REFRESH                                                                                    \
	"SELECT *, pg_catalog.round(EXTRACT(epoch FROM duration), 3) AS seconds"                       \
	" FROM dlt.refresh($1, full_refresh => $2, upstream => false, allow_loss => $3)"

enum
{
	COLUMN_DATASET,
	COLUMN_METHOD,
	COLUMN_REASON = 8,
	COLUMN_COUNT
};

typedef struct Run
{
	const Options *options;
	Site *site;
	Array deployed;
	Array selected; /* these are of Deployed; the first two are in order */
	Array scope;	/* the selected, and what is to be refreshed before them */
	Array broken;	/* failed or skipped */
	Table table;
	Array methods;
	Array refreshed; /* these two are of names */
	Array rebuilt;
} Run;

static void
add_row(Run *self, const char **cells)
{
	table_add(&self->table, cells, true);
	array_add(&self->methods, cells[COLUMN_METHOD]);
}

static void
add_broken(Run *self, const Vertex *dataset, const char *method, const char *reason)
{
	add_row(self, (const char *[COLUMN_COUNT]){dataset->name, method, [COLUMN_REASON] = reason});
	array_add(&self->broken, dataset);
}

/* The dataset that an error is about, or NULL if it names none of them. */
static const Vertex *
find_culprit(const Array *datasets, const Problem *problem)
{
	const char *name;

	/* An error that names nothing has refused the call as a whole. */
	if (problem->schema == NULL)
		return NULL;
	if (datasets->count == 1)
		return datasets->items[0];
	if (problem->table == NULL)
		return NULL;
	name = quote_qualified(problem->schema, problem->table);
	array_each(Vertex, dataset, datasets)
	{
		if (strcmp(dataset->name, name) == 0)
			return dataset;
	}
	return NULL;
}

static void
add_failure(Run *self, const Array *datasets, Problem *problem)
{
	const Vertex *culprit = find_culprit(datasets, problem);

	array_each(Vertex, dataset, datasets)
	{
		if (culprit == NULL || culprit == dataset)
			add_broken(self, dataset, "failed", problem->message);
		else
			add_broken(self, dataset, "skipped", psprintf("rolled back with %s", culprit->name));
	}
	table_flush(&self->table);
	if (culprit != NULL)
		problem->message = psprintf("%s: %s", culprit->name, problem->message);
	problem_print(problem);

	/* An error that names a partition or a type has its dataset only in its context. */
	if (culprit == NULL && problem->schema != NULL && problem->context != NULL)
		warn("context", problem->context, NULL);
}

static const Vertex *
find_broken_parent(const Run *self, const Array *datasets)
{
	array_each(Vertex, dataset, datasets)
	{
		array_each(Vertex, parent, &dataset->parents)
		{
			if (array_contains(&self->broken, parent))
				return parent;
		}
	}
	return NULL;
}

static void
add_results(Run *self, const PGresult *result)
{
	for (int row = 0; row < PQntuples(result); row++)
	{
		const char *cells[COLUMN_COUNT];

		for (size_t i = 0; i < lengthof(cells); i++)
			cells[i] = result_text(result, row, self->table.columns[i].name);
		add_row(self, cells);
		array_add(&self->refreshed, cells[COLUMN_DATASET]);
		if (text_equal(cells[COLUMN_METHOD], "full"))
			array_add(&self->rebuilt, cells[COLUMN_DATASET]);
	}
}

/* Refresh the datasets in one call, and so all or none; or skip them if a parent has failed. */
static void
refresh(Run *self, const Array *datasets, bool is_full)
{
	const Vertex *broken = find_broken_parent(self, datasets);
	const PGresult *result = NULL;
	bool allows_loss = self->options->allows_loss || self->site->is_development;
	Array names = {0};
	Problem problem = {0};

	if (datasets->count == 0)
		return;
	if (self->options->is_atomic && self->broken.count > 0)
		broken = self->broken.items[0];
	array_each(Vertex, dataset, datasets)
	{
		array_add(&names, dataset->name);
		allows_loss &= array_contains(&self->selected, dataset);
	}
	progress_show(Min(self->methods.count, self->scope.count), self->scope.count,
				  names.count == 1 ? names.items[0] : plural(names.count, "dataset"));
	if (broken != NULL)
	{
		array_each(Vertex, dataset, datasets)
			add_broken(self, dataset, "skipped", psprintf("%s was not refreshed", broken->name));
	}
	else if ((result = server_try(&problem, REFRESH,
								  PARAMETERS(texts_join(&names, ","), is_full ? "t" : "f",
											 allows_loss ? "t" : "f"))) != NULL)
		add_results(self, result);
	else
		add_failure(self, datasets, &problem);
	table_flush(&self->table);
}

static void
refresh_normally(Run *self, const Array *datasets)
{
	if (self->options->is_atomic)
	{
		refresh(self, datasets, false);
		return;
	}
	array_each(Deployed, dataset, datasets)
		refresh(self, &(Array){(void *[]){dataset}, 1}, false);
}

/* A table that may not be reset keeps its rows, unless it is named: then the server refuses. */
static bool
is_to_be_rebuilt(const Run *self, const Deployed *dataset)
{
	array_each(char, selector, &self->options->selectors)
	{
		if (!dataset->allows_reset && dataset->entry != NULL &&
			select_outright(self->site->project, selector) == dataset->entry)
			return true;
	}
	return dataset->allows_reset && array_contains(&self->selected, dataset);
}

/*
 * Run with --full-refresh.  The datasets that are rebuilt go in one call, since a table cannot be
 * emptied without the streams that read it.  A dataset that lies between two of them is refreshed
 * afterwards, with all that it feeds.
 */
static void
refresh_fully(Run *self)
{
	Array rebuilt = {0};
	Array before = {0};
	Array between = {0};
	Array after = {0};
	Array downstream;

	array_each(Deployed, dataset, &self->scope)
	{
		if (is_to_be_rebuilt(self, dataset))
			array_add(&rebuilt, dataset);
	}
	downstream = graph_reach(&rebuilt, DOWNSTREAM);
	array_each(Deployed, dataset, &self->scope)
	{
		if (!array_contains(&rebuilt, dataset))
			array_add(array_contains(&downstream, dataset) ? &between : &before, dataset);
	}
	refresh_normally(self, &before);
	refresh(self, &rebuilt, true);
	downstream = graph_reach(&between, DOWNSTREAM);
	array_each(Deployed, dataset, &self->scope)
	{
		if (array_contains(&downstream, dataset))
			array_add(&after, dataset);
	}
	refresh_normally(self, &after);
}

/* An ordinary view stands for the datasets under it, which the server's lineage leads to. */
static void
find_selected(Run *self)
{
	Array wanted = selected_datasets(self->site->project);

	array_each(Entry, entry, &wanted)
	{
		const Deployed *dataset = deployed_find(&self->deployed, entry);

		if (dataset == NULL && entry->is_selected && entry->kind != ENTRY_VIEW)
			fail(EXIT_FAILURE, "Connect as its owner, or see what \"pgdlt plan\" says of it.",
				 "%s is not a dataset that you may refresh", entry->built.name);
		if (dataset != NULL && entry->is_selected)
			array_add(&self->selected, dataset);
		if (dataset != NULL)
			array_add(&self->scope, dataset);
		array_each(Reference, reference, &entry->references)
		{
			if (entry->kind == ENTRY_VIEW && reference->entry != NULL && !reference->is_deferred)
				array_add_unique(&wanted, reference->entry);
		}
	}
}

static bool
is_in_scope(const Run *self, const Deployed *dataset)
{
	if (dataset->entry != NULL && dataset->entry->is_selected)
		return dataset->kind != NULL;
	if (dataset->kind == NULL || !dataset->is_owned)
		return false;
	return !self->site->is_development ||
		   (dataset->entry != NULL && (!self->options->defers || dataset->last_refresh == NULL));
}

static void
find_scope(Run *self)
{
	Array upstream;

	self->deployed = deployed_read(self->site);
	find_selected(self);
	upstream = graph_sort(&self->scope, NULL);
	self->scope.count = 0;
	array_each(Deployed, dataset, &upstream)
	{
		if (!is_in_scope(self, dataset))
			continue;
		array_add(&self->scope, dataset);
		self->table.columns[COLUMN_DATASET].width =
			Max(self->table.columns[COLUMN_DATASET].width, text_width(dataset->vertex.name));
	}
}

/* Production runs what was deployed, and never deploys on the way. */
static void
require_deployed(const Site *site)
{
	Array selected = selected_datasets(site->project);

	site_require_extension(site);
	array_each(Entry, dataset, &selected)
	{
		if (!dataset->built.exists)
			fail(EXIT_FAILURE, "Run \"pgdlt deploy\" first.", "%s has not been deployed",
				 dataset->built.name);
	}
}

static void
warn_of_changes(const Site *site)
{
	Array selected = selected_datasets(site->project);
	Array modified = script_find_modified(site, &selected, false);

	if (modified.count > 0)
		warn("warning",
			 psprintf("the files of %s, such as %s, have changed since the last deploy",
					  plural(modified.count, "dataset"), ((Entry *) modified.items[0])->built.name),
			 "What runs is what was deployed.  \"pgdlt plan\" shows the difference.");
}

/* With nothing selected, a development target that has some copies keeps to those. */
static void
keep_to_copies(const Project *project)
{
	int missing = 0;

	array_each(Entry, dataset, &project->datasets)
		missing += !dataset->built.exists;
	if (missing == 0 || missing == project->datasets.count)
		return;
	array_each(Entry, dataset, &project->datasets)
		dataset->is_selected &= dataset->built.exists;
	warn("notice", psprintf("the target has no copy of %s", plural(missing, "dataset")),
		 "To add some, use --select or \"pgdlt deploy\".");
}

/*
 * Tell of the rows that broke an expectation in this run, or that break one in a view now.  Returns
 * what the summary is to add.
 */
static const char *
print_warnings(const Run *self, const Array *before)
{
	Array warnings = {0};
	Array after = {0};

	if (self->refreshed.count > 0)
		after = warnings_read();
	array_each(Warning, warning, &after)
	{
		/* A full refresh starts the counts again. */
		if (warning->is_cumulative && texts_index(&self->rebuilt, warning->dataset) < 0)
			warning->failed -= warnings_count(before, warning);
		if (warning->failed > 0 && texts_index(&self->refreshed, warning->dataset) >= 0)
			array_add(&warnings, warning);
	}
	return warnings_print(&warnings);
}

int
command_run(const Options *options)
{
	Run self = {options, open_selection(options),
				.table = {"datasets", (Column[]){{"dataset"},
												 {"method", .is_status = true, .width = 13},
												 {"rows_in", .is_number = true, .width = 9},
												 {"inserted", .is_number = true},
												 {"updated", .is_number = true},
												 {"deleted", .is_number = true},
												 {"dropped", .is_number = true},
												 {"seconds", .is_number = true},
												 {"reason"},
												 {NULL}}}};
	Array warnings_before = {0};
	bool is_undone;
	const char *warned;

	if (self.site->is_development && options->selectors.count == 0)
		keep_to_copies(self.site->project);
	if (self.site->is_development)
		deploy_for_run(options, self.site);
	else
		require_deployed(self.site);
	find_scope(&self);
	if (!self.site->is_development)
		warn_of_changes(self.site);
	if (self.scope.count > 0)
		warnings_before = warnings_read();
	if (options->is_atomic)
		server_run("BEGIN");
	if (options->is_full_refresh)
		refresh_fully(&self);
	else
		refresh_normally(&self, &self.scope);
	is_undone = options->is_atomic && self.broken.count > 0;
	if (options->is_atomic)
		server_run(is_undone ? "ROLLBACK" : "COMMIT");
	if (is_undone)
		self.refreshed.count = 0;
	table_finish(&self.table);
	warned = print_warnings(&self, &warnings_before);
	say("Ran target %s: %s%s%s.", printable(self.site->target->name), table_tally(&self.methods),
		warned, is_undone ? "; nothing was kept" : "");
	return self.broken.count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
