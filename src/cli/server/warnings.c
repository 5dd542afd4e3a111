/*
 * The expectations that rows have broken.
 */
#include "postgres_fe.h"

#include "cli/server/connection.h"
#include "cli/server/warnings.h"
#include "cli/util/output.h"
#include "cli/util/table.h"

/* clang-format off */
static const char *const warnings_query =
	"SELECT dataset, name, action, failed,"
	"       dataset NOT IN (SELECT dataset FROM dlt.flows WHERE kind IN ('view', 'snapshot'))"
	"           AS is_cumulative"
	" FROM dlt.expectations WHERE failed > 0 ORDER BY dataset COLLATE \"C\", name COLLATE \"C\"";
/* clang-format on */

/* A Warning for each broken expectation that the role may see. */
Array
warnings_read(void)
{
	const PGresult *result = server_query(warnings_query, NO_PARAMETERS);
	Array warnings = {0};

	for (int row = 0; row < PQntuples(result); row++)
	{
		Warning *warning = pg_malloc(sizeof(Warning));

		*warning = (Warning){result_text(result, row, "dataset"), result_text(result, row, "name"),
							 result_text(result, row, "action"),
							 strtoll(result_text(result, row, "failed"), NULL, 10),
							 result_bool(result, row, "is_cumulative")};
		array_add(&warnings, warning);
	}
	return warnings;
}

/* The count that the warnings have for the same expectation, or 0. */
int64
warnings_count(const Array *warnings, const Warning *like)
{
	array_each(Warning, warning, warnings)
	{
		if (strcmp(warning->dataset, like->dataset) == 0 &&
			strcmp(warning->expectation, like->expectation) == 0)
			return warning->failed;
	}
	return 0;
}

/* Returns what the command's summary is to add, which is empty if there are none. */
const char *
warnings_print(const Array *warnings)
{
	Table table = {"warnings", (Column[]){{"dataset"},
										  {"expectation"},
										  {"action"},
										  {"failed_rows", .is_number = true},
										  {NULL}}};

	array_each(Warning, warning, warnings)
		table_add(&table,
				  (const char *[]){warning->dataset, warning->expectation, warning->action,
								   psprintf(INT64_FORMAT, warning->failed)},
				  true);
	table_finish(&table);
	return warnings->count > 0 ? psprintf("; %s", plural(warnings->count, "warning")) : "";
}
