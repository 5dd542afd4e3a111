/*
 * Keeping a deploy from leaving streaming tables with rows that they should not have.
 *
 * To the server, a flow or a source with a new name is new, and is read from its start.  In a
 * project that is usually a rename, or a reference that now leads to another copy, and a table that
 * appends would get all its rows again.
 */
#include "postgres_fe.h"

#include "cli/server/connection.h"
#include "cli/server/streams.h"
#include "cli/util/text.h"

/* The flows and streams of the tables in $1 that append. */
#define INPUTS                                                                                     \
	"WITH flow AS (SELECT dataset, flow FROM dlt.flows WHERE kind IN ('append', 'once')"           \
	"  AND dataset IN (SELECT pg_catalog.json_array_elements_text($1))),"                          \
	" input (dataset, kind, name) AS (SELECT dataset, 'flow', flow FROM flow UNION"                \
	"  SELECT target, 'source', source FROM dlt.lineage WHERE kind NOT IN ('table', 'files')"      \
	"  AND target IN (SELECT dataset FROM flow))"

static bool
holds_stream(const Deployed *dataset)
{
	return text_equal(dataset->kind, "streaming table") && dataset->last_refresh != NULL;
}

/* Call before a deploy.  NULL if the target has no streaming table with rows. */
const char *
streams_describe(const Array *deployed)
{
	Array names = {0};

	array_each(Deployed, dataset, deployed)
	{
		if (dataset->entry != NULL && holds_stream(dataset))
			array_add(&names, dataset->vertex.name);
	}
	return names.count == 0 ? NULL :
							  server_value(INPUTS " SELECT pg_catalog.json_agg(input) FROM input",
										   PARAMETERS(json_strings(&names)));
}

/* Fail if one of the tables with these names has swapped a flow or a source for another. */
void
streams_refuse_doubling(const char *before, const Array *names)
{
	const PGresult *result;

	if (before == NULL || names->count == 0)
		return;
	result = server_query(
		INPUTS ", before AS (SELECT * FROM pg_catalog.json_to_recordset($2)"
			   "  AS (dataset text, kind text, name text))"
			   " SELECT dataset, kind, lost.name AS lost, gained.name AS gained"
			   " FROM (TABLE before EXCEPT TABLE input) lost"
			   " JOIN (TABLE input EXCEPT TABLE before) gained USING (dataset, kind) ORDER BY 1, 2",
		PARAMETERS(json_strings(names), before));
	if (PQntuples(result) > 0)
		fail_with(
			EXIT_FAILURE,
			&(Problem){
				psprintf("%s could get its rows twice", result_text(result, 0, "dataset")),
				psprintf("Its new %s %s is read from the start, and the rows from %s would stay.",
						 result_text(result, 0, "kind"), result_text(result, 0, "gained"),
						 result_text(result, 0, "lost")),
				psprintf("To load it afresh, deploy with --reset %1$s+; if the rows are new ones, "
						 "with --keep-rows %1$s.",
						 result_text(result, 0, "dataset"))});
}

/* The names of the target's streaming tables among these Deployed, and downstream of them. */
Array
streams_below(const Array *changed)
{
	Array below = graph_reach(changed, DOWNSTREAM);
	Array names = {0};

	array_each(Deployed, dataset, &below)
	{
		if ((dataset->entry || dataset->orphan_layer) && dataset->allows_reset &&
			holds_stream(dataset))
			array_add(&names, dataset->vertex.name);
	}
	return names;
}

/* Returns the names of those that it emptied. */
Array
streams_reset(const Array *names)
{
	const PGresult *result = names->count > 0 ? server_query("SELECT dlt.reset($1)",
															 PARAMETERS(texts_join(names, ","))) :
												NULL;
	Array emptied = {0};

	for (int row = 0; row < PQntuples(result); row++)
		array_add(&emptied, PQgetvalue(result, row, 0));
	return emptied;
}
