/*
 * dlt.yml, and what holds without it.
 */
#include "postgres_fe.h"

#include "cli/project/config.h"
#include "cli/project/document.h"
#include "cli/project/file.h"
#include "cli/project/misnamed.h"
#include "cli/util/text.h"

static Layer *
add_layer(Project *project, const char *name)
{
	Layer *layer = pg_malloc0(sizeof(Layer));

	layer->name = text_lower(name);
	layer->reads_sources = strcmp(layer->name, "silver") == 0;
	array_add(&project->layers, layer);
	layer->reads = project_layer_names(project);
	return layer;
}

static void
read_layer(Project *project, const Value *value)
{
	Array members =
		value_is_text(value) ? (Array){0} : value_members(value, "name sources reads", "");
	const char *name = value_text(value_is_text(value) ? value : member(&members, "name"));
	Array reads = value_items(member(&members, "reads"));
	Layer *layer;

	if (name == NULL || !is_plain_name(name) || project_layer(project, text_lower(name)) != NULL)
	{
		value_refuse(value, "Give it a name of its own, of letters, digits and underscores.",
					 "This layer's name is missing, taken or not a word.");
		return;
	}
	layer = add_layer(project, name);
	layer->reads_sources = value_bool(member(&members, "sources"), layer->reads_sources);
	if (member(&members, "reads")->key != NULL)
		layer->reads = (Array){0};
	array_each(Value, item, &reads)
	{
		const char *other = value_text(item);

		if (other != NULL && project_layer(project, text_lower(other)) != NULL)
			array_add(&layer->reads, text_lower(other));
		else
			value_refuse(item, "A layer may read itself, and those that are listed before it.",
						 psprintf("Layer %s cannot read \"%s\".", name, other ? other : ""));
	}
}

/* If none is called silver, and none says so, the first reads the sources. */
static void
read_layers(Project *project, const Value *value)
{
	Array items = value_items(value);
	bool has_reader = false;

	array_each(Value, item, &items)
		read_layer(project, item);
	if (project->layers.count == 0)
	{
		(void) add_layer(project, "bronze");
		(void) add_layer(project, "silver");
		(void) add_layer(project, "gold");
	}
	array_each(Layer, layer, &project->layers)
		has_reader |= layer->reads_sources;
	array_each(Layer, layer, &project->layers)
		layer->reads_sources |= !has_reader && layer_index == 0;
}

static void
read_settings(Array *settings, const Value *value)
{
	Array members = value_members(value, NULL, NULL);

	array_each(Value, found, &members)
	{
		const char *text = value_text(found);

		setting_add(settings, found->key, text ? text : "");
	}
}

static void
read_schemas(Project *project, const Value *value)
{
	Array members = value_members(value, NULL, NULL);

	array_each(Value, found, &members)
	{
		const char *schema = value_text(found);

		setting_add(&project->schemas, text_lower(found->key), schema);
		if (texts_split(found->key, ".").count != 2 || schema == NULL || *schema == '\0')
			value_refuse(found, "Write it as in \"bronze.sales: public\".",
						 "This does not map a layer and a schema to a PostgreSQL schema.");
	}
}

/* NULL if there is none.  Production answers to both of its usual names. */
Target *
config_target(const Project *project, const char *name)
{
	array_each(Target, target, &project->targets)
	{
		if (strcmp(target->name, strcmp(name, "production") == 0 ? "prod" : name) == 0)
			return target;
	}
	return NULL;
}

static Target *
add_target(Project *project, const char *name, const Array *variables)
{
	Target *target = pg_malloc0(sizeof(Target));

	target->name = name;
	target->prefix = project->targets.count == 0 ? "" : psprintf("%s_" USER_PLACEHOLDER "_", name);
	array_each(Setting, variable, variables)
		array_add(&target->variables, variable);
	array_add(&project->targets, target);
	return target;
}

static void
read_target(const Project *project, Target *target, const Value *value)
{
	Array members = value_members(value, "prefix database vars", "");
	const char *prefix = value_text(member(&members, "prefix"));
	const Target *production = project->targets.items[0];

	target->prefix = prefix ? prefix : target->prefix;
	target->database = value_text(member(&members, "database"));
	read_settings(&target->variables, member(&members, "vars"));
	if (target == production && *target->prefix != '\0')
		value_refuse(value, "Map its schemas under \"schemas\" instead.",
					 "Production cannot have a prefix.");
	else if (target != production && *target->prefix == '\0' && target->database == NULL)
		value_refuse(value, "Give it a prefix, or a database of its own.",
					 psprintf("Target %s would write to production.", target->name));
	else if (!is_plain_name(psprintf("_%s", text_replace(target->prefix, USER_PLACEHOLDER, ""))))
		value_refuse(value, "Use letters, digits, underscores and " USER_PLACEHOLDER ".",
					 psprintf("\"%s\" cannot be a prefix.", target->prefix));
}

static void
read_targets(Project *project, const Array *top)
{
	Array members = value_members(member(top, "targets"), NULL, NULL);
	const char *preferred = value_text(member(top, "default_target"));
	const Target *production;
	Array variables = {0};

	read_settings(&variables, member(top, "vars"));
	production = add_target(project, "prod", &variables);
	(void) add_target(project, "dev", &variables);
	array_each(Value, value, &members)
	{
		Target *target = config_target(project, value->key);

		read_target(project, target ? target : add_target(project, value->key, &variables), value);
	}
	array_each(Target, target, &project->targets)
		target->database = target->database ? target->database : production->database;
	project->default_target = preferred ? preferred : production->name;
	if (config_target(project, project->default_target) == NULL)
		value_refuse(member(top, "default_target"), "Use prod or dev, or add it under \"targets\".",
					 psprintf("There is no target \"%s\".", project->default_target));
}

static const char *
read_count(const Value *value)
{
	const char *text = value_text(value);

	if (text != NULL && (*text == '\0' || text[strspn(text, "0123456789")] != '\0'))
		value_refuse(value, "Give a whole number.",
					 psprintf("\"%s\" cannot be \"%s\".", value->key, text));
	return text;
}

static void
read_pipeline(Project *project, const Value *value)
{
	Array members = value_members(value, "schedule mode max_workers retries notify", "");
	Array addresses = value_items(member(&members, "notify"));
	PipelineOptions *options = pg_malloc(sizeof(PipelineOptions));

	*options = (PipelineOptions){.name = value->key,
								 .line = value->line,
								 .mode = value_text(member(&members, "mode")),
								 .schedule = value_text(member(&members, "schedule")),
								 .max_workers = read_count(member(&members, "max_workers")),
								 .retries = read_count(member(&members, "retries"))};
	array_each(Value, address, &addresses)
	{
		if (value_text(address) != NULL)
			array_add(&options->notify, value_text(address));
	}
	if (options->mode && !text_equal(options->mode, "triggered") &&
		!text_equal(options->mode, "continuous"))
		value_refuse(member(&members, "mode"), "Write triggered or continuous.",
					 psprintf("There is no mode \"%s\".", options->mode));
	array_add(&project->pipelines, options);
}

void
config_read(Project *project)
{
	Array top = {0};
	Array pipelines;
	const char *name;
	Value document;

	misnamed_check_yaml(project->root, "dlt");
	project->config_file = file_find_yaml(project->root, "dlt");
	if (project->config_file && document_read(project->root, project->config_file, &document))
		top = value_members(&document, "name default_target targets pipelines layers schemas vars",
							"version");
	name = value_text(member(&top, "name"));
	if (name != NULL)
		project->name = name;
	read_layers(project, member(&top, "layers"));
	read_schemas(project, member(&top, "schemas"));
	read_targets(project, &top);
	project->declares_pipelines = member(&top, "pipelines")->key != NULL;
	pipelines = value_members(member(&top, "pipelines"), NULL, NULL);
	array_each(Value, pipeline, &pipelines)
		read_pipeline(project, pipeline);
	array_sort_by_name(&project->pipelines);
}
