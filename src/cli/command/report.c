/*
 * pgdlt report: what goes on the lineage page.
 *
 * A deployed dataset is shown reading what the server says it reads, which takes in files, topics
 * and production's copies.  All else is shown as the files have it.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/file.h"
#include "cli/project/select.h"
#include "cli/report/report.h"
#include "cli/server/defer.h"
#include "cli/server/deployed.h"
#include "cli/util/text.h"

#define SOURCES_LAYER "sources"

typedef struct Survey
{
	const Site *site;
	Array deployed;
	Report report;
} Survey;

static ReportNode *
find_node(const Survey *self, const char *name)
{
	array_each(ReportNode, node, &self->report.nodes)
	{
		if (strcmp(node->vertex.name, name) == 0)
			return node;
	}
	return NULL;
}

static ReportNode *
add_node(Survey *self, const ReportNode *model)
{
	ReportNode *node = find_node(self, model->vertex.name);

	if (node != NULL)
		return node;
	node = pg_malloc(sizeof(ReportNode));
	*node = *model;
	array_add(&self->report.nodes, node);
	return node;
}

static ReportNode *
add_entry(Survey *self, const Entry *entry, bool is_deferred)
{
	bool is_source = entry->kind == ENTRY_SOURCE;

	return add_node(self, &(ReportNode){{is_deferred ? entry->production.name : entry->built.name},
										is_source ? SOURCES_LAYER : entry->layer,
										is_source,
										entry->file,
										entry->description,
										is_deferred ? "production's copy" : NULL});
}

/* Through a view, lineage names tables that the files already lead to. */
static bool
reads_view(const Entry *dataset)
{
	array_each(Entry, parent, &dataset->vertex.parents)
	{
		if (parent->kind == ENTRY_VIEW)
			return true;
	}
	return false;
}

static void
link_deployed(Survey *self, const Deployed *deployed, ReportNode *node)
{
	array_each(Deployed, parent, &deployed->vertex.parents)
	{
		ReportNode *source =
			parent->entry ?
				add_entry(self, parent->entry, false) :
				add_node(self, &(ReportNode){{parent->vertex.name}, SOURCES_LAYER, true});

		graph_link(&source->vertex, &node->vertex);
	}
}

static void
add_dataset(Survey *self, const Entry *dataset)
{
	const Deployed *deployed = deployed_find(&self->deployed, dataset);
	ReportNode *node = add_entry(self, dataset, false);

	array_each(Reference, reference, &dataset->references)
	{
		if (reference->entry != NULL && !reference->is_text)
			graph_link(&add_entry(self, reference->entry, reference->is_deferred)->vertex,
					   &node->vertex);
	}
	if (deployed != NULL && !reads_view(dataset))
		link_deployed(self, deployed, node);
}

static void
add_orphans(Survey *self)
{
	array_each(Deployed, orphan, &self->deployed)
	{
		if (orphan->orphan_layer != NULL)
			(void) add_node(self, &(ReportNode){{orphan->vertex.name},
												orphan->orphan_layer,
												.note = "an orphan: it has no file"});
	}
	array_each(Deployed, orphan, &self->deployed)
	{
		if (orphan->orphan_layer != NULL)
			link_deployed(self, orphan, find_node(self, orphan->vertex.name));
	}
}

/* List the layers that have a node, in their order. */
static void
list_layers(Survey *self)
{
	Array names = project_layer_names(self->site->project);
	Array used = {0};

	array_each(ReportNode, node, &self->report.nodes)
		array_add(&used, node->layer);
	if (texts_index(&used, SOURCES_LAYER) >= 0 && texts_index(&names, SOURCES_LAYER) < 0)
		array_add(&self->report.layers, SOURCES_LAYER);
	array_each(char, name, &names)
	{
		if (texts_index(&used, name) >= 0)
			array_add(&self->report.layers, name);
	}
}

int
command_report(const Options *options)
{
	const Site *site = open_selection(options);
	const char *path = options->output ? options->output : "report.html";
	Array selected = selected_datasets(site->project);
	Survey self = {site, deployed_read(site), {site->project->name, site->target->name}};

	site_require_extension(site);
	defer_as_deployed(site);
	array_each(Entry, dataset, &selected)
		add_dataset(&self, dataset);
	if (options->selectors.count == 0)
		add_orphans(&self);
	list_layers(&self);
	array_sort_by_name(&self.report.nodes);
	file_write(path, report_render(&self.report));
	json_set("file", json_string(path));
	say("Wrote %s.", printable(path));
	return EXIT_SUCCESS;
}
