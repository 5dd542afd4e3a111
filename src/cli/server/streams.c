/*
 * Emptying the streaming tables that a deploy is to load afresh.
 */
#include "postgres_fe.h"

#include "cli/server/connection.h"
#include "cli/server/streams.h"
#include "cli/util/text.h"

static bool
holds_stream(const Deployed *dataset)
{
	return text_equal(dataset->kind, "streaming table") && dataset->last_refresh != NULL;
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

/* Reset the named tables, and return the names of those that were emptied. */
Array
streams_reset(const Array *names, bool allows_loss)
{
	const PGresult *result = NULL;
	Array emptied = {0};

	if (names->count > 0)
		result = server_query("SELECT dlt.reset($1, allow_loss => $2)",
							  PARAMETERS(texts_join(names, ","), allows_loss ? "true" : "false"));
	for (int row = 0; row < PQntuples(result); row++)
		array_add(&emptied, PQgetvalue(result, row, 0));
	return emptied;
}
