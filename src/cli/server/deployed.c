/*
 * The datasets that the database has, and what they read.
 */
#include "postgres_fe.h"

#include "cli/server/connection.h"
#include "cli/server/deployed.h"
#include "cli/util/text.h"

static Deployed *
from_row(const PGresult *result, int row)
{
	Deployed *deployed = pg_malloc(sizeof(Deployed));

	*deployed = (Deployed){.vertex.name = result_text(result, row, "dataset"),
						   .kind = result_text(result, row, "kind"),
						   .pipeline = result_text(result, row, "pipeline"),
						   .last_refresh = result_text(result, row, "last_refresh"),
						   .last_method = result_text(result, row, "last_method"),
						   .state = "unknown",
						   .is_owned = result_bool(result, row, "is_owned"),
						   .allows_reset = result_bool(result, row, "allows_reset")};
	return deployed;
}

static void
read_lineage(Array *all)
{
	const PGresult *result = server_query(
		"SELECT source, target FROM dlt.lineage ORDER BY source COLLATE \"C\"", NO_PARAMETERS);
	Array others = {0};

	for (int row = 0; row < PQntuples(result); row++)
	{
		const char *name = PQgetvalue(result, row, 0);
		Deployed *reader = array_find(all, PQgetvalue(result, row, 1));
		Deployed *source = array_find(all, name);
		Deployed *last = array_at(&others, others.count - 1);

		if (source == NULL && last != NULL && strcmp(last->vertex.name, name) == 0)
			source = last;
		else if (source == NULL)
		{
			source = pg_malloc0(sizeof(Deployed));
			source->vertex.name = name;
			array_add(&others, source);
		}
		if (reader != NULL)
			graph_link(&source->vertex, &reader->vertex);
	}
	array_each(Deployed, other, &others)
		array_add(all, other);
	array_sort_by_name(all);
}

/*
 * The layer of a dataset that has no file, or NULL if it is not the target's.  Its folder may be
 * gone, so this goes by the names that a folder would have given it.
 */
static const char *
find_orphan_layer(const Site *site, const Deployed *deployed)
{
	const char *pipeline = deployed->pipeline;

	if (!text_starts_with(pipeline, site->prefix))
		return NULL;
	pipeline += strlen(site->prefix);
	array_each(Layer, layer, &site->project->layers)
	{
		const char *ending = psprintf("__%s", layer->name);
		const char *schema;

		if (!text_ends_with(pipeline, ending))
			continue;
		schema = project_schema(site->project, layer->name,
								pnstrdup(pipeline, strlen(pipeline) - strlen(ending)));
		if (text_starts_with(deployed->vertex.name,
							 psprintf("%s.", quote_name(psprintf("%s%s", site->prefix, schema)))))
			return layer->name;
	}
	return NULL;
}

/* The datasets that the role may see and what they read, sorted by name. */
Array
deployed_read(const Site *site)
{
	Array all = {0};
	const PGresult *result;

	if (!site->has_extension)
		return all;
	result = server_query(
		"SELECT dataset, kind, pipeline, last_method,"
		" pg_catalog.to_char(last_refresh, 'YYYY-MM-DD\"T\"HH24:MI:SSTZH:TZM') AS last_refresh,"
		" pg_catalog.pg_has_role(owner, 'USAGE') AS is_owned,"
		" allow_reset IS NOT FALSE AS allows_reset FROM dlt.datasets",
		NO_PARAMETERS);
	for (int row = 0; row < PQntuples(result); row++)
		array_add(&all, from_row(result, row));
	array_sort_by_name(&all);
	read_lineage(&all);
	array_each(Entry, dataset, &site->project->datasets)
	{
		Deployed *deployed = deployed_find(&all, dataset);

		if (deployed != NULL)
			deployed->entry = dataset;
	}
	array_each(Deployed, deployed, &all)
	{
		if (deployed->kind != NULL && deployed->entry == NULL)
			deployed->orphan_layer = find_orphan_layer(site, deployed);
	}
	return all;
}

/* Fill in the states.  This is a separate step, since the server lists volumes and asks brokers. */
void
deployed_read_states(const Array *all)
{
	const PGresult *result;

	if (all->count == 0)
		return;
	result = server_query("SELECT dataset, state, pending_rows, last_error,"
						  " pg_catalog.round(EXTRACT(epoch FROM staleness), 1) AS staleness,"
						  " pg_catalog.array_to_string(blocked_by, ', ') AS blocked_by,"
						  " pg_catalog.to_json(blocked_by) AS blocked_by_json FROM dlt.datasets",
						  NO_PARAMETERS);
	for (int row = 0; row < PQntuples(result); row++)
	{
		Deployed *deployed = array_find(all, result_text(result, row, "dataset"));

		if (deployed == NULL)
			continue;
		deployed->state = result_text(result, row, "state");
		deployed->pending_rows = result_text(result, row, "pending_rows");
		deployed->staleness = result_text(result, row, "staleness");
		deployed->last_error = result_text(result, row, "last_error");
		deployed->blocked_by = result_text(result, row, "blocked_by");
		deployed->blocked_by_json = result_text(result, row, "blocked_by_json");
	}
}

/* NULL unless the target has it as a dataset. */
Deployed *
deployed_find(const Array *all, const Entry *dataset)
{
	Deployed *deployed = array_find(all, dataset->built.name);

	return deployed && deployed->kind ? deployed : NULL;
}
