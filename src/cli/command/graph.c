/*
 * pgdlt graph: the selected datasets and what they read directly, from the files alone.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/project/select.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

static Array
parent_names(const Entry *dataset)
{
	Array names = {0};

	array_each(Vertex, parent, &dataset->vertex.parents)
		array_add(&names, parent->name);
	return names;
}

static void
print_text(const Array *datasets)
{
	array_each(Entry, dataset, datasets)
	{
		Array parents = parent_names(dataset);

		say("%s [%s]%s%s", paint(COLOUR_BOLD, dataset->vertex.name), entry_kind_name(dataset),
			parents.count > 0 ? " <- " : "", printable(texts_join(&parents, ", ")));
	}
}

static Array
with_parents(const Array *datasets)
{
	Array nodes = {0};

	array_each(Entry, dataset, datasets)
	{
		array_each(Entry, parent, &dataset->vertex.parents)
		{
			if (!parent->is_selected)
				array_add_unique(&nodes, parent);
		}
		array_add(&nodes, dataset);
	}
	array_sort_by_name(&nodes);
	return nodes;
}

/* Only a source's name can hold signs. */
static char *
node_label(const Entry *entry)
{
	char *label = pg_strdup(entry->vertex.name);

	for (char *c = label; *c != '\0'; c++)
		*c = is_name_byte(*c) || strchr(". -", *c) ? *c : '_';
	return label;
}

static int
node_number(const Array *nodes, const Entry *entry)
{
	array_each(Entry, node, nodes)
	{
		if (node == entry)
			return node_index;
	}
	return -1;
}

static void
print_diagram(const Array *datasets, bool is_dot)
{
	Array nodes = with_parents(datasets);

	say(is_dot ? "digraph project {\n  rankdir=LR;" : "flowchart LR");
	array_each(Entry, node, &nodes)
	{
		bool is_source = node->kind == ENTRY_SOURCE;

		if (is_dot)
			say("  n%d [label=\"%s\", shape=%s];", node_index, node_label(node),
				is_source ? "cylinder" : "box");
		else
			say(is_source ? "  n%d[(\"%s\")]" : "  n%d[\"%s\"]", node_index, node_label(node));
	}
	array_each(Entry, dataset, datasets)
	{
		array_each(Entry, parent, &dataset->vertex.parents)
			say(is_dot ? "  n%d -> n%d;" : "  n%d --> n%d", node_number(&nodes, parent),
				node_number(&nodes, dataset));
	}
	if (is_dot)
		say("}");
}

static void
set_json(const Array *datasets)
{
	Table nodes = {"nodes", (Column[]){{"name"}, {"kind"}, {"layer"}, {"table"}, {"file"}, {NULL}}};
	Table edges = {"edges", (Column[]){{"source"}, {"target"}, {NULL}}};
	Array all = with_parents(datasets);

	array_each(Entry, node, &all)
		table_add(&nodes,
				  (const char *[]){node->vertex.name, entry_kind_name(node), node->layer,
								   node->production.name, node->file},
				  false);
	array_each(Entry, dataset, datasets)
	{
		array_each(Vertex, parent, &dataset->vertex.parents)
			table_add(&edges, (const char *[]){parent->name, dataset->vertex.name}, false);
	}
	table_finish(&nodes);
	table_finish(&edges);
}

int
command_graph(const Options *options)
{
	const char *format = options->format ? options->format : "text";
	const Target *target;
	Project *project;
	Array datasets;

	if (!text_equal(format, "text") && !text_equal(format, "dot") && !text_equal(format, "mermaid"))
		fail(EXIT_USAGE, "The formats are: text, mermaid, dot.", "there is no format \"%s\"",
			 format);
	project = open_clean_project(options, &target);
	if (wants_modified(options))
		(void) connect_site(options, project, target);
	select_datasets(project, &options->selectors, &options->exclusions);
	datasets = selected_datasets(project);
	if (text_equal(format, "text"))
		print_text(&datasets);
	else
		print_diagram(&datasets, text_equal(format, "dot"));
	set_json(&datasets);
	return EXIT_SUCCESS;
}
