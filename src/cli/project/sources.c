/*
 * sources.yml: the tables that a project reads and does not define.
 */
#include "postgres_fe.h"

#include "cli/project/document.h"
#include "cli/project/file.h"
#include "cli/project/finding.h"
#include "cli/project/misnamed.h"
#include "cli/project/sources.h"
#include "cli/util/text.h"

/* A file that comes from dbt has these, which mean nothing here. */
#define DBT_KEYS                                                                                   \
	"version columns config data_tests external freshness loaded_at_field loader meta "            \
	"quoting tags tests"

typedef struct Group
{
	const char *name; /* in references */
	const char *catalog;
	const char *schema;
} Group;

static const char *
text_or(const Array *members, const char *key, const char *otherwise)
{
	const char *text = value_text(member(members, key));

	return text && *text != '\0' ? text : otherwise;
}

static void
read_table(Project *project, const Group *group, const Value *table)
{
	Array members = value_is_text(table) ?
						(Array){0} :
						value_members(table, "name identifier description catalog", DBT_KEYS);
	const char *name = value_is_text(table) ? value_text(table) : text_or(&members, "name", NULL);
	Entry *source;

	if (name == NULL || *name == '\0' || strpbrk(name, ":}\n") != NULL)
	{
		value_refuse(table, "Write \"- name: orders\", with a space after the colon.",
					 "This table has no name that a reference could hold.");
		return;
	}
	source = pg_malloc(sizeof(Entry));
	*source = (Entry){.vertex.name = text_lower(psprintf("src_%s.%s", group->name, name)),
					  .kind = ENTRY_SOURCE,
					  .layer = text_lower(text_or(&members, "catalog", group->catalog)),
					  .schema = text_lower(group->schema),
					  .relation = text_or(&members, "identifier", name),
					  .description = text_or(&members, "description", NULL),
					  .file = table->document->file,
					  .line = table->line};
	source->production.schema = project_schema(project, source->layer, source->schema);
	array_add(&project->sources, source);
}

static void
read_group(Project *project, const Value *value, const char *catalog)
{
	Array members =
		value_members(value, "schema tables catalog name description", "database " DBT_KEYS);
	Array tables = value_items(member(&members, "tables"));
	Group group = {text_or(&members, "name", NULL),
				   text_or(&members, "catalog", text_or(&members, "database", catalog))};

	group.schema = text_or(&members, "schema", group.name);
	group.name = group.name ? group.name : group.schema;
	if (group.schema == NULL)
	{
		value_refuse(value, "Write \"- schema: sales\", with \"tables:\" below it.",
					 "This source has no schema.");
		return;
	}
	array_each(Value, table, &tables)
		read_table(project, &group, table);
}

void
sources_read(Project *project)
{
	const char *file = file_find_yaml(project->root, "sources");
	int findings = finding_count();
	Value top;

	misnamed_check_yaml(project->root, "sources");
	if (file != NULL && document_read(project->root, file, &top))
	{
		Array members = value_members(&top, "sources catalog", DBT_KEYS);
		Array groups = value_items(member(&members, "sources"));
		const char *catalog = text_or(&members, "catalog", "bronze");

		array_each(Value, group, &groups)
			read_group(project, group, catalog);
	}
	project->has_all_sources = finding_count() == findings;
}
