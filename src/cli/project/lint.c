/*
 * Resolving a project's references, which gives its graph, and judging them.
 */
#include "postgres_fe.h"

#include "cli/project/finding.h"
#include "cli/project/lint.h"
#include "cli/project/tables.h"
#include "cli/util/text.h"

/* Looking for near names takes time, and nobody reads that many. */
#define MAX_SUGGESTIONS 200
#define MAX_CANDIDATES 8

/* An entry under another name, to sort and find it by. */
typedef struct Alias
{
	const char *name;
	Entry *entry;
} Alias;

typedef struct Linter
{
	Project *project;
	const Target *target;
	Array by_relation; /* of Alias: the datasets by their names in production */
} Linter;

static const char *
last_part(const char *name)
{
	return strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
}

static char *
nearest_references(const Array *entries, const char *written)
{
	Array all = {0};

	if (entries->count == 0 || finding_count() > MAX_SUGGESTIONS)
		return "";
	array_each(Entry, entry, entries)
		array_add(&all, entry_reference(entry));
	return psprintf("  The nearest names are: %s.",
					texts_nearest(&all, text_lower(psprintf("${%s}", written))));
}

/*
 * Add references to the entries whose last name matches.  A qualifier narrows the choice, if it
 * can.
 */
static void
add_candidates(Array *candidates, const Array *entries, const char *name)
{
	Array parts = texts_split(name, ".");
	const char *qualifier = array_at(&parts, parts.count - 2);
	Array named = {0};
	Array qualified = {0};

	array_each(Entry, entry, entries)
	{
		if (strcmp(last_part(entry->vertex.name), last_part(name)) != 0 &&
			pg_strcasecmp(entry->relation, last_part(name)) != 0)
			continue;
		array_add(&named, entry);
		if (text_equal(qualifier, entry->layer) || text_equal(qualifier, entry->schema) ||
			text_equal(qualifier, entry->production.schema))
			array_add(&qualified, entry);
	}
	array_each(Entry, entry, qualified.count > 0 ? &qualified : &named)
	{
		if (candidates->count < MAX_CANDIDATES)
			array_add(candidates, entry_reference(entry));
	}
}

static void
refuse_short(const Entry *dataset, const Reference *reference, const Array *entries,
			 const char *form)
{
	Array candidates = {0};

	add_candidates(&candidates, entries, text_lower(reference->name + strlen("ref_")));
	finding_add(FINDING_SHORT_REFERENCE, dataset->file, reference->line,
				candidates.count > 0 ?
					psprintf("Write %s.", texts_join(&candidates, " or ")) :
					psprintf("Write %s.%s", form, nearest_references(entries, reference->name)),
				"${%s} is not a full reference.", reference->name);
}

static void
resolve_source(const Linter *self, const Entry *dataset, Reference *reference)
{
	const Project *project = self->project;
	Array readers = {0};

	array_each(Layer, layer, &project->layers)
	{
		if (layer->reads_sources)
			array_add(&readers, layer->name);
	}
	if (!reference->is_text && texts_index(&readers, dataset->layer) < 0)
		finding_add(FINDING_SOURCE_OUTSIDE_LAYER, dataset->file, reference->line,
					psprintf("Read it in a dataset of %s, and refer to that with ${ref_...}.",
							 texts_join(&readers, " or ")),
					"Layer %s may not read the source ${%s}.", dataset->layer, reference->name);
	reference->entry = array_find(&project->sources, text_lower(reference->name));
	if (reference->entry == NULL && strchr(reference->name, '.') == NULL)
		refuse_short(dataset, reference, &project->sources, "${src_<schema>.<table>}");
	else if (reference->entry == NULL && project->has_all_sources)
		finding_add(FINDING_UNDECLARED_SOURCE, dataset->file, reference->line,
					psprintf("Add the table under its schema in sources.yml.%s",
							 nearest_references(&project->sources, reference->name)),
					"${%s} is not declared in sources.yml.", reference->name);
	else if (reference->entry != NULL && reference->entry->dataset != NULL)
		reference->entry = reference->entry->dataset;
}

static void
resolve_dataset(const Linter *self, const Entry *dataset, Reference *reference)
{
	const Project *project = self->project;
	const Layer *layer = project_layer(project, dataset->layer);
	const char *name = text_lower(reference->name + strlen("ref_"));
	const Entry *parent = reference->entry = array_find(&project->datasets, name);

	if (parent == NULL && texts_split(name, ".").count < 3)
		refuse_short(dataset, reference, &project->datasets, "${ref_<layer>.<schema>.<name>}");
	else if (parent == NULL)
		finding_add(FINDING_UNKNOWN_REFERENCE, dataset->file, reference->line,
					psprintf("Correct the name, or add datasets/%s.sql.%s",
							 text_replace(name, ".", "/"),
							 nearest_references(&project->datasets, reference->name)),
					"${%s} is not a dataset of this project.", reference->name);
	else if (!reference->is_text && texts_index(&layer->reads, parent->layer) < 0)
		finding_add(FINDING_AGAINST_LAYERS, dataset->file, reference->line,
					psprintf("Move one of the two datasets.  Layer %s may read: %s.", layer->name,
							 layer->reads.count > 0 ? texts_join(&layer->reads, ", ") : "none"),
					"Layer %s may not read ${%s}, which is in %s.", layer->name, reference->name,
					parent->layer);
}

static void
resolve(const Linter *self, Entry *dataset, Reference *reference)
{
	if (*reference->name == ' ' || text_ends_with(reference->name, " "))
		finding_add(FINDING_UNKNOWN_VARIABLE, dataset->file, reference->line,
					"Remove the spaces next to its braces.", "${%s} has no value.",
					reference->name);
	else if (is_reference(reference->name) && pg_ascii_tolower(*reference->name) == 's')
		resolve_source(self, dataset, reference);
	else if (is_reference(reference->name))
		resolve_dataset(self, dataset, reference);
	else if (setting_value(&self->target->variables, reference->name) == NULL)
		finding_add(FINDING_UNKNOWN_VARIABLE, dataset->file, reference->line,
					"Set it under \"vars\" in dlt.yml, or with --var.  A reference is "
					"${src_<schema>.<table>} or ${ref_<layer>.<schema>.<name>}.",
					"The variable ${%s} has no value.", reference->name);
	if (reference->entry != NULL && !reference->is_text)
		graph_link(&reference->entry->vertex, &dataset->vertex);
}

static void
refuse_table_name(const Project *project, const Entry *dataset, const Reference *table)
{
	Array candidates = {0};
	Array others = {0};

	array_each(Entry, other, &project->datasets)
	{
		if (other != dataset)
			array_add(&others, other);
	}
	add_candidates(&candidates, &others, text_lower(table->name));
	add_candidates(&candidates, &project->sources, text_lower(table->name));
	finding_add(FINDING_HARD_CODED, dataset->file, table->line,
				candidates.count > 0 ?
					psprintf("Write %s.", texts_join(&candidates, " or ")) :
					"Declare it in sources.yml, and write ${src_<schema>.<table>}.",
				"The table name %s is hard-coded, so the graph and the targets would miss it.",
				table->name);
	pg_free(others.items);
}

static void
refuse_cycle(const Array *cycle)
{
	const Entry *first = cycle->items[0];
	const Entry *second = cycle->items[cycle->count > 1];
	Array names = {0};
	int line = 0;

	array_each(Vertex, vertex, cycle)
		array_add(&names, vertex->name);
	array_each(Reference, reference, &first->references)
	{
		if (line == 0 && reference->entry == second)
			line = reference->line;
	}
	finding_add(
		FINDING_CYCLE, first->file, line, "Each reads the next.  Remove one of these references.",
		"The datasets form a cycle: %s -> %s.", texts_join(&names, " -> "), first->vertex.name);
}

static void
check_names(Linter *self)
{
	const Project *project = self->project;
	const Entry *previous = NULL;

	array_each(Entry, source, &project->sources)
	{
		if (previous != NULL && strcmp(previous->vertex.name, source->vertex.name) == 0)
			finding_add(FINDING_SETTINGS, source->file, Max(source->line, previous->line),
						"Remove one, or give it another name.", "%s is also declared on line %d.",
						entry_reference(source), Min(source->line, previous->line));
		previous = source;
	}
	array_each(Entry, dataset, &project->datasets)
	{
		Alias *alias = pg_malloc(sizeof(Alias));

		*alias = (Alias){dataset->production.name, dataset};
		array_add(&self->by_relation, alias);
		if (Max(Max(strlen(dataset->production.schema), strlen(dataset->production.pipeline)),
				strlen(dataset->relation)) >= NAMEDATALEN)
			finding_add(FINDING_MISNAMED, dataset->file, dataset->line,
						"Shorten the name of the file or of its folder.",
						"A name in %s, or that of its pipeline, is longer than %d bytes.",
						alias->name, NAMEDATALEN - 1);
	}
	array_sort_by_name(&self->by_relation);
	array_each(Alias, alias, &self->by_relation)
	{
		const Alias *before = array_at(&self->by_relation, alias_index - 1);

		if (before != NULL && strcmp(before->name, alias->name) == 0)
			finding_add(FINDING_MISNAMED, alias->entry->file, alias->entry->line,
						"Rename one of the two.", "%s is also declared by %s.", alias->name,
						before->entry->file);
	}
}

static void
check_pipelines(const Project *project)
{
	Array names = {0};

	array_each(Entry, dataset, &project->datasets)
	{
		if (!text_equal(array_at(&names, names.count - 1), dataset->production.pipeline))
			array_add(&names, dataset->production.pipeline);
	}
	array_each(PipelineOptions, options, &project->pipelines)
	{
		if (texts_index(&names, options->name) < 0)
			finding_add(FINDING_SETTINGS, project->config_file, options->line,
						psprintf("A pipeline is named <schema>__<layer>.  The nearest are: %s.",
								 names.count > 0 ? texts_nearest(&names, options->name) : "none"),
						"The project has no pipeline \"%s\".", options->name);
	}
}

/*
 * Resolve and check all references.  If there are no findings afterwards, each reference has its
 * entry and there is no cycle.
 */
void
lint_project(Project *project, const Target *target)
{
	Linter self = {project, target};
	Array cycles = {0};

	check_names(&self);
	check_pipelines(project);
	array_each(Entry, source, &project->sources)
	{
		const Alias *own = array_find(&self.by_relation, source->production.name);

		source->dataset = own ? own->entry : NULL;
	}
	array_each(Entry, dataset, &project->datasets)
	{
		array_each(Reference, reference, &dataset->references)
			resolve(&self, dataset, reference);
		array_each(Reference, table, &dataset->table_names)
			refuse_table_name(project, dataset, table);
	}
	(void) graph_sort(&project->datasets, &cycles);
	array_each(Array, cycle, &cycles)
		refuse_cycle(cycle);
}
