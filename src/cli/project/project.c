/*
 * Finding a project, and the files of its datasets.
 */
#include "postgres_fe.h"

#include <dirent.h>

#include "cli/project/config.h"
#include "cli/project/file.h"
#include "cli/project/finding.h"
#include "cli/project/misnamed.h"
#include "cli/project/outline.h"
#include "cli/project/sources.h"
#include "cli/util/output.h"
#include "cli/util/text.h"

#define DEPTH 4		/* the parts of datasets/<layer>/<schema>/<name>.sql */
#define MAX_DEPTH 8 /* at which to stop looking for misplaced files, since links may loop */

bool
project_is_in(const char *folder)
{
	return file_find_yaml(folder, "dlt") || file_find_yaml(folder, "sources") ||
		   file_is_folder(psprintf("%s/datasets", folder));
}

/*
 * Open the project in a folder, or with NULL the nearest one around the current directory.  This
 * reads only dlt.yml.
 */
Project *
project_open(const char *folder)
{
	Project *project = pg_malloc0(sizeof(Project));
	const char *start = folder ? folder : ".";
	char *root = realpath(start, NULL);

	if (root == NULL)
		fail(EXIT_USAGE, NULL, "could not open folder \"%s\": %m", start);
	while (!project_is_in(root))
	{
		if (folder != NULL || strcmp(root, "/") == 0)
			fail(EXIT_USAGE, "Go to a project's folder, or make one with \"pgdlt init\".",
				 "there is no datasets, sources.yml or dlt.yml in \"%s\"", realpath(start, NULL));
		get_parent_directory(root);
	}
	project->root = root;
	project->name = last_dir_separator(root) + 1;
	config_read(project);
	return project;
}

/* NULL if there is none of that name. */
const Layer *
project_layer(const Project *project, const char *name)
{
	array_each(Layer, layer, &project->layers)
	{
		if (strcmp(layer->name, name) == 0)
			return layer;
	}
	return NULL;
}

Array
project_layer_names(const Project *project)
{
	Array names = {0};

	array_each(Layer, layer, &project->layers)
		array_add(&names, layer->name);
	return names;
}

/* The PostgreSQL schema, in production, of a schema in a layer or catalog. */
const char *
project_schema(const Project *project, const char *layer, const char *schema)
{
	const char *mapped = setting_value(&project->schemas, psprintf("%s.%s", layer, schema));

	return mapped ? mapped : psprintf("%s_%s", layer, schema);
}

const char *
entry_kind_name(const Entry *entry)
{
	static const char *const names[] = {"source", "streaming table", "materialized view", "view"};

	return names[entry->kind];
}

/* The reference to an entry, as a file would write it. */
char *
entry_reference(const Entry *entry)
{
	return psprintf("${%s%s}", entry->kind == ENTRY_SOURCE ? "" : "ref_", entry->vertex.name);
}

static bool
is_in_place(const Project *project, const char *file, const Array *parts)
{
	Array layers = project_layer_names(project);

	if (parts->count != DEPTH)
		finding_add(FINDING_MISPLACED, file, 1, "Move it to datasets/<layer>/<schema>/<name>.sql.",
					"The file is not in the folder of a layer and a schema.");
	else if (project_layer(project, parts->items[1]) == NULL)
		finding_add(FINDING_MISPLACED, file, 1,
					psprintf("Move the file to one of %s, or list the layers in dlt.yml.",
							 texts_join(&layers, ", ")),
					"There is no layer \"%s\".", (char *) parts->items[1]);
	else if (!is_plain_name(parts->items[2]))
		finding_add(FINDING_MISPLACED, file, 1,
					"Rename the folder, using only letters, digits and underscores.",
					"\"%s\" cannot be the name of a schema.", (char *) parts->items[2]);
	else
		return true;
	return false;
}

static void
add_dataset(Project *project, const char *file)
{
	Array parts = texts_split(text_lower(file), "/");
	Entry *dataset = pg_malloc0(sizeof(Entry));
	char *name;

	if (!is_in_place(project, file, &parts))
		return;
	name = parts.items[DEPTH - 1];
	name[strlen(name) - strlen(".sql")] = '\0';
	if (!is_plain_name(name))
	{
		finding_add(FINDING_MISNAMED, file, 1,
					"Rename the file, using only letters, digits and underscores before \".sql\".",
					"\"%s\" cannot be the name of a dataset.", name);
		return;
	}
	*dataset = (Entry){.kind = ENTRY_MATERIALIZED_VIEW,
					   .layer = parts.items[1],
					   .schema = parts.items[2],
					   .relation = name,
					   .file = file,
					   .line = 1,
					   .text = file_read_text(project->root, file)};
	dataset->vertex.name = psprintf("%s.%s.%s", dataset->layer, dataset->schema, name);
	if (dataset->text != NULL)
		outline_read(dataset);
	dataset->production.schema = project_schema(project, dataset->layer, dataset->schema);
	dataset->production.pipeline = psprintf("%s__%s", dataset->schema, dataset->layer);
	array_add(&project->datasets, dataset);
}

static void
read_folder(Project *project, const char *folder, int depth)
{
	struct dirent **names;
	int count = scandir(psprintf("%s/%s", project->root, folder), &names, NULL, alphasort);

	if (count < 0)
		finding_add(FINDING_UNREADABLE, folder, 1, "Make it a folder that you may read.",
					"The folder could not be read: %m.");
	for (int i = 0; i < count; i++)
	{
		const char *path = psprintf("%s/%s", folder, names[i]->d_name);

		if (names[i]->d_name[0] == '.')
			continue;
		if (file_is_folder(psprintf("%s/%s", project->root, path)))
		{
			if (depth < MAX_DEPTH)
				read_folder(project, path, depth + 1);
		}
		else if (text_ends_with(text_lower(path), ".sql"))
			add_dataset(project, path);
		else
			misnamed_check_dataset(project->root, path);
	}
}

static void
name_production(const Array *entries)
{
	array_each(Entry, entry, entries)
		entry->production.name = quote_qualified(entry->production.schema, entry->relation);
}

/* Read the sources and the datasets.  What is wrong with them becomes findings. */
void
project_read(Project *project)
{
	sources_read(project);
	if (file_is_folder(psprintf("%s/datasets", project->root)))
		read_folder(project, "datasets", 1);
	else
		misnamed_check_datasets_folder(project->root);
	array_sort_by_name(&project->sources);
	array_sort_by_name(&project->datasets);
	name_production(&project->sources);
	name_production(&project->datasets);
}
