/*
 * pgdlt init: a sample project that runs in an empty database.
 */
#include "postgres_fe.h"

#include <sys/stat.h>

#include "cli/command/command.h"
#include "cli/project/file.h"

static const Setting samples[] = {
	{"dlt.yml", "# All of this is optional.\n"
				"\n"
				"# pipelines:\n"
				"#   shop__gold:\n"
				"#     schedule: \"*/15 * * * *\"\n"
				"\n"
				"# Where a source is not in the schema <catalog>_<schema>:\n"
				"# schemas:\n"
				"#   bronze.shop: public\n"
				"\n"
				"targets:\n"
				"  dev:\n"
				"    prefix: dev_${user}_\n"},
	{"sources.yml", "sources:\n"
					"  - schema: shop\n"
					"    tables:\n"
					"      - name: orders    # the table bronze_shop.orders\n"
					"        description: Each order as it is placed\n"},
	{"datasets/bronze/shop/orders.sql",
	 "-- This stands in for a table of yours.  Insert rows into it, and run again.\n"
	 "CREATE STREAMING TABLE orders (id int, store text, amount numeric)\n"
	 "TBLPROPERTIES (pipelines.reset.allowed = false);\n"
	 "\n"
	 "CREATE FLOW samples AS INSERT ONCE INTO orders BY NAME\n"
	 "SELECT * FROM (VALUES (1, 'north', 10), (2, 'North', 12.5), (3, 'south', 8), (4, 'south', -1))\n"
	 "  AS samples (id, store, amount);\n"},
	{"datasets/silver/shop/orders.sql",
	 "CREATE STREAMING TABLE orders (\n"
	 "  CONSTRAINT has_amount EXPECT (amount > 0) ON VIOLATION QUARANTINE\n"
	 ")\n"
	 "COMMENT 'Orders that are fit to count'\n"
	 "AS SELECT id, lower(store) AS store, amount\n"
	 "FROM STREAM(${src_shop.orders});\n"},
	{"datasets/gold/shop/revenue.sql",
	 "CREATE MATERIALIZED VIEW revenue\n"
	 "COMMENT 'What each store has sold'\n"
	 "AS SELECT store, count(*) AS orders, sum(amount) AS revenue\n"
	 "FROM ${ref_silver.shop.orders}\n"
	 "GROUP BY store;\n"}};

int
command_init(const Options *options)
{
	const char *root = options->folder ? options->folder : ".";
	Array written = {0};

	if (project_is_in(root))
		fail(EXIT_FAILURE, "Name a new folder, as in \"pgdlt init shop\".",
			 "\"%s\" already holds a project", root);
	for (size_t i = 0; i < lengthof(samples); i++)
	{
		char *path = psprintf("%s/%s", root, samples[i].name);
		char *folder = pg_strdup(path);

		get_parent_directory(folder);
		if (pg_mkdir_p(folder, S_IRWXU | S_IRWXG | S_IRWXO) != 0)
			fail(EXIT_FAILURE, NULL, "could not create folder \"%s\": %m", folder);
		file_write(path, samples[i].value);
		array_add(&written, samples[i].name);
		say("%s %s", paint(COLOUR_GREEN, "created"), samples[i].name);
	}
	json_set("files", json_strings(&written));
	say("\nNext, in %s: pgdlt deploy && pgdlt run",
		options->folder ? printable(root) : "this folder");
	return EXIT_SUCCESS;
}
