/*
 * pgdlt drop: all of a development target, in one transaction.
 *
 * It goes by the marks on the schemas, and not by the files, which may have changed.  Nothing
 * cascades, so whatever else has come to read the target stops the drop rather than going with it.
 */
#include "postgres_fe.h"

#include "cli/command/command.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

#define OWN_SCHEMAS                                                                                \
	"SELECT n.oid, pg_catalog.quote_ident(n.nspname) AS name FROM pg_catalog.pg_namespace n"       \
	" WHERE pg_catalog.obj_description(n.oid, 'pg_namespace') = $1"                                \
	" AND pg_catalog.starts_with(n.nspname, $2) AND pg_catalog.pg_has_role(n.nspowner, 'USAGE')"

typedef struct DropItem
{
	const char *name;
	const char *kind;
	const char *statement;
} DropItem;

static void
add_item(Array *all, const char *name, const char *kind, const char *statement)
{
	DropItem *item = pg_malloc(sizeof(DropItem));

	*item = (DropItem){name, kind, statement};
	array_add(all, item);
}

/* The target's datasets and views, newest first, which is nearly always before what they read. */
static Array
find_relations(const Site *site)
{
	const PGresult *result = server_query(
		"SELECT name, kind FROM (SELECT n.name || '.' || pg_catalog.quote_ident(c.relname), c.oid,"
		"   c.relkind FROM (" OWN_SCHEMAS
		") n JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid)"
		"  c (name, oid, relkind) LEFT JOIN dlt.datasets d ON d.dataset = c.name COLLATE \"default\""
		" WHERE d.dataset IS NOT NULL OR c.relkind = 'v' ORDER BY c.oid DESC",
		PARAMETERS(site_mark(site), site->prefix));
	Array relations = {0};

	for (int row = 0; row < PQntuples(result); row++)
	{
		const char *name = result_text(result, row, "name");
		const char *kind = result_text(result, row, "kind");

		add_item(&relations, name, kind ? kind : "view",
				 kind ? psprintf("SELECT dlt.drop(%s)", server_literal(name)) :
						psprintf("DROP VIEW %s", name));
	}
	return relations;
}

static Array
find_schemas(const Site *site)
{
	const PGresult *result =
		server_query(OWN_SCHEMAS " ORDER BY 2", PARAMETERS(site_mark(site), site->prefix));
	Array schemas = {0};

	for (int row = 0; row < PQntuples(result); row++)
		add_item(&schemas, result_text(result, row, "name"), "schema",
				 psprintf("DROP SCHEMA %s", result_text(result, row, "name")));
	return schemas;
}

/*
 * Try to drop each item.  Returns those that others depend on, and leaves the last one's problem.
 */
static Array
drop_each(const Array *all, Table *table, Problem *problem)
{
	Array left = {0};

	array_each(DropItem, item, all)
	{
		progress_show(item_index, all->count, item->name);
		server_run("SAVEPOINT before_drop");
		if (server_try(problem, item->statement, NO_PARAMETERS) != NULL)
			table_add(table, (const char *[]){item->name, item->kind}, true);
		else if (!text_equal(problem->sqlstate, DEPENDENT_OBJECTS_STILL_EXIST))
			fail_with(EXIT_FAILURE, problem);
		else
		{
			server_run("ROLLBACK TO before_drop");
			array_add(&left, item);
		}
		server_run("RELEASE before_drop");
	}
	return left;
}

static void
drop_relations(const Site *site, Table *table)
{
	Array left = find_relations(site);

	while (left.count > 0)
	{
		Problem problem = {0};
		Array again = drop_each(&left, table, &problem);

		/* The others may only be waiting for the newest. */
		if (again.count == left.count)
		{
			again.count = 1;
			(void) drop_each(&again, table, &problem);
			problem.hint = "Nothing was dropped.  Drop what reads the target first.";
			fail_with(EXIT_FAILURE, &problem);
		}
		left = again;
	}
}

int
command_drop(const Options *options)
{
	const Target *target;
	Project *project = open_project(options, &target);
	Table table = {"dropped", (Column[]){{"name"}, {"kind"}, {NULL}}};
	Problem problem;
	const Site *site;
	Array schemas;

	if (*target->prefix == '\0')
		fail(EXIT_USAGE, "Add --target dev.  In production, use dlt.drop on each dataset.",
			 "cannot drop target %s, which is not for development", target->name);
	site = connect_site(options, project, target);
	server_run("BEGIN");
	if (site->has_extension)
		drop_relations(site, &table);
	schemas = find_schemas(site);
	schemas = drop_each(&schemas, &table, &problem);
	server_run("COMMIT");
	table_finish(&table);
	array_each(DropItem, schema, &schemas)
		warn("warning", psprintf("schema %s stays, since it holds other objects", schema->name),
			 NULL);
	if (table.objects.count == 0)
		say("Nothing to drop: target %s has no schema %s* that you own.", printable(target->name),
			site->prefix);
	else
		say("Dropped target %s: %s.", printable(target->name),
			plural(table.objects.count, "object"));
	return EXIT_SUCCESS;
}
