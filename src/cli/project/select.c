/*
 * --select: names of datasets or of groups of them, with "+" for what is upstream or downstream.
 */
#include "postgres_fe.h"

#include "cli/project/select.h"
#include "cli/util/output.h"
#include "cli/util/text.h"

/* A selector without its pluses, or the "./" and "/" that a shell completes a path with. */
static char *
bare_name(const char *selector)
{
	char *name = text_lower(selector + (*selector == '+'));

	name += text_starts_with(name, "./") ? 2 : 0;
	if (text_ends_with(name, "+"))
		name[strlen(name) - 1] = '\0';
	if (text_ends_with(name, "/"))
		name[strlen(name) - 1] = '\0';
	return name;
}

static bool
is_modified(const char *name)
{
	return strcmp(name, "modified") == 0 || strcmp(name, "state:modified") == 0;
}

/* Does any selector ask for modified datasets?  Then is_modified must be set before selecting. */
bool
selectors_want_modified(const Array *selectors)
{
	array_each(char, selector, selectors)
	{
		if (is_modified(bare_name(selector)))
			return true;
	}
	return false;
}

static bool
is_dotted_end(const char *whole, const char *end)
{
	return text_ends_with(whole, end) && strlen(whole) > strlen(end) &&
		   whole[strlen(whole) - strlen(end) - 1] == '.';
}

static bool
has_name(const Entry *entry, const char *name)
{
	return strcmp(entry->vertex.name, name) == 0 ||
		   pg_strcasecmp(entry->production.name, name) == 0 ||
		   (entry->kind != ENTRY_SOURCE &&
			(is_dotted_end(entry->vertex.name, name) || pg_strcasecmp(entry->file, name) == 0 ||
			 (entry->built.name && pg_strcasecmp(entry->built.name, name) == 0)));
}

static bool
is_below(const char *whole, const char *start, char separator)
{
	return pg_strncasecmp(whole, start, strlen(start)) == 0 && whole[strlen(start)] == separator;
}

static bool
is_in_group(const Entry *dataset, const char *name)
{
	if (is_modified(name))
		return dataset->is_modified;
	return strcmp(name, "*") == 0 || is_below(dataset->vertex.name, name, '.') ||
		   is_below(dataset->file, name, '/') || strcmp(dataset->schema, name) == 0 ||
		   pg_strcasecmp(dataset->production.schema, name) == 0 ||
		   strcmp(dataset->production.pipeline, name) == 0;
}

static Array
matching(const Array *entries, bool (*matches)(const Entry *, const char *), const char *name)
{
	Array found = {0};

	array_each(Entry, entry, entries)
	{
		if (matches(entry, name))
			array_add(&found, entry);
	}
	return found;
}

/* The dataset that the selector names, unless it is a group's name or no name at all. */
Entry *
select_outright(const Project *project, const char *selector)
{
	const char *name = bare_name(selector);
	Array found = matching(&project->datasets, has_name, name);
	Array names = {0};

	if (is_modified(name) || matching(&project->datasets, is_in_group, name).count > 0)
		return NULL;
	array_each(Vertex, vertex, &found)
		array_add(&names, vertex->name);
	if (found.count > 1)
		fail(EXIT_USAGE, psprintf("Write %s.", texts_join(&names, " or ")),
			 "several datasets are named \"%s\"", name);
	return array_at(&found, 0);
}

static void
refuse_unknown(const Project *project, const char *name)
{
	Array names = {0};

	array_each(Entry, dataset, &project->datasets)
		array_add(&names, strchr(name, '.') ? dataset->vertex.name : dataset->relation);
	fail(EXIT_USAGE,
		 names.count > 0 ? psprintf("The nearest names are: %s.", texts_nearest(&names, name)) :
						   NULL,
		 "no dataset matches \"%s\"", name);
}

/* A source that is one of the project's datasets stands for that. */
static Array
matching_sources(const Project *project, const char *name)
{
	Array sources = matching(&project->sources, has_name, name);
	Array found = {0};

	array_each(Entry, source, &sources)
		array_add(&found, source->dataset ? source->dataset : source);
	return found;
}

static void
add_datasets(Array *datasets, const Array *entries)
{
	array_each(Entry, entry, entries)
	{
		if (entry->kind != ENTRY_SOURCE)
			array_add_unique(datasets, entry);
	}
}

static void
add_matches(Array *datasets, const Project *project, const char *selector)
{
	const char *name = bare_name(selector);
	const Entry *dataset = select_outright(project, selector);
	Array found = matching(&project->datasets, is_in_group, name);
	Array upstream;
	Array downstream;

	if (dataset != NULL)
		array_add(&found, dataset);
	if (found.count == 0 && text_ends_with(selector, "+"))
		found = matching_sources(project, name);
	if (found.count == 0 && !is_modified(name) && strcmp(name, "*") != 0)
		refuse_unknown(project, name);
	upstream = *selector == '+' ? graph_reach(&found, UPSTREAM) : found;
	downstream = text_ends_with(selector, "+") ? graph_reach(&found, DOWNSTREAM) : found;
	add_datasets(datasets, &upstream);
	add_datasets(datasets, &downstream);
}

/* The datasets that any of the selectors gives. */
Array
select_matches(const Project *project, const Array *selectors)
{
	Array datasets = {0};

	array_each(char, selector, selectors)
		add_matches(&datasets, project, selector);
	return datasets;
}

/* Set is_selected.  Without selectors, all datasets that are not excluded are selected. */
void
select_datasets(const Project *project, const Array *selectors, const Array *exclusions)
{
	Array included = selectors->count > 0 ? select_matches(project, selectors) : project->datasets;
	Array excluded = select_matches(project, exclusions);

	array_each(Entry, dataset, &included)
		dataset->is_selected = !array_contains(&excluded, dataset);
}

/* The selected datasets, in dependency order. */
Array
selected_datasets(const Project *project)
{
	Array sorted = graph_sort(&project->datasets, NULL);
	Array selected = {0};

	array_each(Entry, entry, &sorted)
	{
		if (entry->is_selected)
			array_add(&selected, entry);
	}
	return selected;
}
