/*
 * Where a project's datasets are in the database, for one target.
 *
 * A development target writes only to schemas that it has marked as its own, by their comment.
 */
#include "postgres_fe.h"

#include "cli/project/config.h"
#include "cli/server/advice.h"
#include "cli/server/connection.h"
#include "cli/server/target.h"
#include "cli/util/text.h"

#define MARK_START "development target "
#define HAS_EXTENSION "SELECT 1 FROM pg_catalog.pg_extension WHERE extname = 'dlt'"

typedef struct Relation
{
	const char *name;
	const char *schema;
	bool is_view;
} Relation;

static char *
developer_name(void)
{
	const char *chosen = getenv("PGDLT_USER");
	char *name = text_lower(
		chosen && *chosen != '\0' ? chosen : server_value("SELECT current_user", NO_PARAMETERS));

	for (char *c = name; *c != '\0'; c++)
		*c = is_name_byte(*c) ? *c : '_';
	return name;
}

static char *
with_prefix(const Site *site, const char *name)
{
	char *prefixed = psprintf("%s%s", site->prefix, name);

	if (strlen(prefixed) >= NAMEDATALEN)
		fail(EXIT_FAILURE,
			 "Set PGDLT_USER to a short name, or give the target a prefix in dlt.yml.",
			 "the name \"%s\" is longer than %d bytes", prefixed, NAMEDATALEN - 1);
	return prefixed;
}

/* The Relations in the entries' schemas, sorted by name. */
static Array
find_relations(const Project *project)
{
	Array schemas = {0};
	Array relations = {0};
	const PGresult *result;

	array_each(Entry, source, &project->sources)
		array_add(&schemas, source->production.schema);
	array_each(Entry, dataset, &project->datasets)
	{
		array_add(&schemas, dataset->production.schema);
		array_add(&schemas, dataset->built.schema);
	}
	result = server_query(
		"SELECT n.nspname, c.relname, c.relkind = 'v' FROM pg_catalog.pg_class c"
		" JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
		" WHERE n.nspname IN (SELECT pg_catalog.json_array_elements_text($1)::pg_catalog.name)"
		" AND c.relkind IN ('r', 'p', 'v', 'm', 'f')",
		PARAMETERS(json_strings(&schemas)));
	for (int row = 0; row < PQntuples(result); row++)
	{
		Relation *relation = pg_malloc(sizeof(Relation));

		*relation =
			(Relation){quote_qualified(PQgetvalue(result, row, 0), PQgetvalue(result, row, 1)),
					   PQgetvalue(result, row, 0), *PQgetvalue(result, row, 2) == 't'};
		array_add(&relations, relation);
	}
	array_sort_by_name(&relations);
	return relations;
}

/* A source's name is tried as it is written, and then in lower case. */
static void
locate_source(Entry *source, const Array *relations)
{
	char *folded = quote_qualified(source->production.schema, text_lower(source->relation));

	if (array_find(relations, source->production.name) == NULL && array_find(relations, folded))
		source->production.name = folded;
	source->production.exists = array_find(relations, source->production.name) != NULL;
	source->built = source->production;
}

/* In a schema that dlt.yml maps, such as public, a view is as likely to be someone else's. */
static bool
is_orphan_view(const Project *project, const Relation *relation)
{
	bool is_ours = false;

	array_each(Entry, source, &project->sources)
	{
		if (strcmp(source->built.name, relation->name) == 0)
			return false;
	}
	array_each(Entry, dataset, &project->datasets)
	{
		if (strcmp(dataset->built.name, relation->name) == 0)
			return false;
		is_ours |= strcmp(dataset->built.schema, relation->schema) == 0 &&
				   text_starts_with(dataset->production.schema, dataset->layer);
	}
	return is_ours;
}

static void
note_other_targets(const Site *site)
{
	const PGresult *result = server_query(
		"SELECT nspname, pg_catalog.pg_get_userbyid(nspowner) FROM pg_catalog.pg_namespace,"
		" pg_catalog.obj_description(oid, 'pg_namespace') mark"
		" WHERE pg_catalog.starts_with(mark, $1) AND mark <> $2",
		PARAMETERS(MARK_START, site_mark(site)));

	for (int row = 0; row < PQntuples(result); row++)
		advice_note_development(PQgetvalue(result, row, 0), PQgetvalue(result, row, 1));
}

/* Give each entry its names in the target, and see which exist.  There must be a connection. */
Site *
site_open(Project *project, const Target *target)
{
	Site *site = pg_malloc(sizeof(Site));
	Array relations;

	*site =
		(Site){project, target, text_replace(target->prefix, USER_PLACEHOLDER, developer_name()),
			   .is_development = *target->prefix != '\0',
			   .has_extension = server_value(HAS_EXTENSION, NO_PARAMETERS) != NULL};
	array_each(Entry, dataset, &project->datasets)
	{
		dataset->built.schema = with_prefix(site, dataset->production.schema);
		dataset->built.pipeline = with_prefix(site, dataset->production.pipeline);
		dataset->built.name = quote_qualified(dataset->built.schema, dataset->relation);
	}
	relations = find_relations(project);
	array_each(Entry, source, &project->sources)
		locate_source(source, &relations);
	array_each(Entry, dataset, &project->datasets)
	{
		dataset->production.exists = array_find(&relations, dataset->production.name) != NULL;
		dataset->built.exists = array_find(&relations, dataset->built.name) != NULL;
	}
	array_each(Relation, relation, &relations)
	{
		if (relation->is_view && is_orphan_view(project, relation))
			array_add(&site->orphan_views, relation->name);
	}
	note_other_targets(site);
	json_set("target", json_string(target->name));
	return site;
}

void
site_require_extension(const Site *site)
{
	if (!site->has_extension)
		fail(EXIT_FAILURE, "Run \"pgdlt deploy\" first.",
			 "database \"%s\" does not have the extension dlt",
			 server_value("SELECT pg_catalog.current_database()", NO_PARAMETERS));
}

void
site_create_extension(Site *site)
{
	Problem problem;

	if (server_try(&problem, "CREATE EXTENSION IF NOT EXISTS dlt", NO_PARAMETERS) == NULL)
	{
		problem.hint = "Install dlt on the server, and have a superuser run CREATE EXTENSION dlt.";
		fail_with(EXIT_FAILURE, &problem);
	}
	site->has_extension = true;
}

/* The comment on the schemas of a development target. */
char *
site_mark(const Site *site)
{
	return psprintf(MARK_START "%s of pgdlt", site->prefix);
}

static bool
is_used_by_production(const Project *project, const char *schema)
{
	bool is_used = false;

	array_each(Entry, source, &project->sources)
		is_used |= strcmp(source->production.schema, schema) == 0;
	array_each(Entry, dataset, &project->datasets)
		is_used |= strcmp(dataset->production.schema, schema) == 0;
	return is_used;
}

/*
 * Create or mark a schema for a development target.  An empty schema that the role owns is taken,
 * since it may have been made for a developer who cannot create schemas.
 */
static void
claim_schema(const Site *site, const char *schema)
{
	const PGresult *found = server_query(
		"SELECT pg_catalog.obj_description(n.oid, 'pg_namespace') AS mark,"
		" pg_catalog.pg_has_role(n.nspowner, 'USAGE') AS is_owned,"
		" EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid) AS is_used"
		" FROM pg_catalog.pg_namespace n WHERE n.nspname = $1",
		PARAMETERS(schema));
	bool exists = PQntuples(found) > 0;
	bool is_marked = exists && text_equal(result_text(found, 0, "mark"), site_mark(site));

	if (is_used_by_production(site->project, schema) ||
		(exists && !result_bool(found, 0, "is_owned")) ||
		(exists && !is_marked && result_bool(found, 0, "is_used")))
		fail(EXIT_FAILURE,
			 "Set PGDLT_USER to another name, or give the target a prefix in dlt.yml.",
			 "schema \"%s\" does not belong to your target %s", schema, site->target->name);
	if (!exists)
		server_run(psprintf("CREATE SCHEMA %s", quote_name(schema)));
	if (!is_marked)
		server_run(psprintf("COMMENT ON SCHEMA %s IS %s", quote_name(schema),
							server_literal(site_mark(site))));
}

/* Make sure that the development target has the schemas of these datasets to itself. */
void
site_claim_schemas(const Site *site, const Array *datasets)
{
	Array claimed = {0};

	array_each(Entry, dataset, datasets)
	{
		if (texts_index(&claimed, dataset->built.schema) >= 0)
			continue;
		claim_schema(site, dataset->built.schema);
		array_add(&claimed, dataset->built.schema);
	}
}
