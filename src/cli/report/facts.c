/*
 * What the server knows of each node.
 *
 * Each query covers all the nodes, and reads only dlt's public views and pg_catalog.  Its parameter
 * is a JSON array of their names, and its column "dataset" says whose each row is.
 */
#include "postgres_fe.h"

#include "cli/report/facts.h"
#include "cli/report/html.h"
#include "cli/server/connection.h"
#include "cli/util/text.h"

#define IS_WANTED " = ANY (ARRAY(SELECT json_array_elements_text($1::json)))"
#define TIME(value) "to_char(" value ", 'YYYY-MM-DD HH24:MI:SS TZ')"
#define RELATIONS                                                                                  \
	"(SELECT format('%I.%I', n.nspname, c.relname) AS dataset, c.oid, c.relkind,"                  \
	"        pg_has_role(c.relowner, 'USAGE') OR has_table_privilege(c.oid, 'SELECT') AS readable" \
	" FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"                               \
	" WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')) r"

/* clang-format off */
static const char *const session_query =
	"SELECT current_database() AS database, current_user AS role, " TIME("now()") " AS at";

static const char *const datasets_query =
	"SELECT dataset, kind, pipeline, state, last_method, last_error, pending_rows, owner,"
	"       refresh_policy, partition_by, extract(epoch FROM staleness) AS staleness,"
	"       array_to_string(blocked_by, ', ') AS blocked_by,"
	"       " TIME("last_refresh") " AS last_refresh"
	" FROM dlt.datasets WHERE dataset" IS_WANTED;

static const char *const relations_query =
	"SELECT dataset, relkind = 'v' AS is_view, readable,"
	"       CASE WHEN readable THEN obj_description(oid, 'pg_class') END AS comment,"
	"       CASE WHEN readable AND relkind = 'v' THEN pg_get_viewdef(oid, true) END AS query"
	" FROM " RELATIONS " WHERE dataset" IS_WANTED;

static const char *const columns_query =
	"SELECT dataset, attname AS name, format_type(atttypid, atttypmod) AS type,"
	"       col_description(attrelid, attnum) AS comment"
	" FROM " RELATIONS " JOIN pg_attribute ON attrelid = r.oid"
	" WHERE readable AND attnum > 0 AND NOT attisdropped AND dataset" IS_WANTED
	" ORDER BY attnum";

static const char *const flows_query =
	"SELECT dataset, flow, kind, query, array_to_string(keys, ', ') AS keys, sequence_by, version,"
	"       apply_as_deletes, apply_as_truncates, stored_as_scd_type"
	" FROM dlt.flows WHERE dataset" IS_WANTED " ORDER BY flow";

static const char *const expectations_query =
	"SELECT dataset, name, condition, action, passed, failed"
	" FROM dlt.expectations WHERE dataset" IS_WANTED " ORDER BY name";

static const char *const refreshes_query =
	"WITH event AS ("
	"    SELECT e.*, row_number() OVER (PARTITION BY dataset ORDER BY at DESC) AS age"
	"    FROM dlt.event_log e"
	"    WHERE event IN ('refreshed', 'failed', 'cancelled') AND dataset" IS_WANTED ")"
	" SELECT dataset, " TIME("at") " AS at, message, event <> 'refreshed' AS is_failure,"
	"        details->>'method' AS method, details->>'rows_in' AS rows_in,"
	"        details->>'inserted' AS inserted, details->>'updated' AS updated,"
	"        details->>'deleted' AS deleted, details->>'dropped' AS dropped,"
	"        details->>'detail' AS detail, details->>'hint' AS hint,"
	"        (details->>'duration_ms')::numeric / 1000 AS seconds"
	" FROM event WHERE age <= " CppAsString2(MAX_REFRESHES) " ORDER BY age DESC";

static const char *const kafka_readers_query =
	"SELECT DISTINCT target AS dataset FROM dlt.lineage WHERE kind = 'kafka' AND target" IS_WANTED;

static const char *const topics_query =
	"SELECT dataset, topic, sum(lag) AS lag, bool_and(is_live) AS is_live"
	" FROM dlt.kafka_offsets WHERE dataset" IS_WANTED " GROUP BY dataset, topic ORDER BY topic";
/* clang-format on */

/* NULL for SQL's NULL, and if there is no row. */
const char *
row_text(const Row *row, const char *column)
{
	return row ? result_text(row->result, row->number, column) : NULL;
}

/* 0 for NULL. */
double
row_number(const Row *row, const char *column)
{
	const char *text = row_text(row, column);

	return text ? strtod(text, NULL) : 0;
}

bool
row_bool(const Row *row, const char *column)
{
	return text_equal(row_text(row, column), "t");
}

/* None if the result is NULL. */
static Array *
rows_of(const PGresult *result)
{
	Array *rows = pg_malloc0(sizeof(Array));

	for (int i = 0; i < PQntuples(result); i++)
	{
		Row *row = pg_malloc(sizeof(Row));

		*row = (Row){result, i};
		array_add(rows, row);
	}
	return rows;
}

static Item *
owner_of(const Facts *facts, const Row *row)
{
	return array_find(&facts->items, row_text(row, "dataset"));
}

/* Add each row to the array at that offset in its item. */
static void
distribute(const Facts *facts, const PGresult *result, size_t offset)
{
	const Array *rows = rows_of(result);

	array_each(Row, row, rows)
		array_add((Array *) ((char *) owner_of(facts, row) + offset), row);
}

/* The brokers may be out of reach, and the page is worth having without them. */
static void
read_topics(const Facts *facts, const char *names)
{
	Problem problem = {0};
	const Array *readers = rows_of(server_try(&problem, kafka_readers_query, PARAMETERS(names)));

	if (readers->count > 0)
		distribute(facts, server_try(&problem, topics_query, PARAMETERS(names)),
				   offsetof(Item, topics));
	if (problem.message != NULL)
		warn("warning", psprintf("could not read Kafka's lag: %s", problem.message), problem.hint);
	array_each(Row, reader, readers)
		owner_of(facts, reader)->kafka_error = problem.message;
}

static State
state_of(const Item *item)
{
	for (State state = STATE_FAILED; state <= STATE_NEW; state++)
	{
		if (text_equal(row_text(item->dataset, "state"), state_looks[state].word))
			return state;
	}
	if (item->node->is_source)
		return STATE_SOURCE;
	if (item->relation != NULL && !row_bool(item->relation, "readable"))
		return STATE_HIDDEN;
	return row_bool(item->relation, "is_view") ? STATE_VIEW : STATE_UNDEPLOYED;
}

/* NULL if the state says all that is known. */
static const char *
kind_of(const Item *item)
{
	if (item->state == STATE_SOURCE && item->relation != NULL)
		return row_bool(item->relation, "is_view") ? "view" : "table";
	return row_text(item->dataset, "kind");
}

static const char *
layer_name(const ReportNode *node)
{
	return node->layer ? node->layer : "other";
}

/* A layer that the report does not list goes last. */
static Array
layers_in_use(const Report *report)
{
	Array used = {0};
	Array layers = {0};

	array_each(ReportNode, node, &report->nodes)
	{
		if (texts_index(&used, layer_name(node)) < 0)
			array_add(&used, layer_name(node));
	}
	array_each(char, layer, &report->layers)
	{
		if (texts_index(&used, layer) >= 0 && texts_index(&layers, layer) < 0)
			array_add(&layers, layer);
	}
	array_each(char, layer, &used)
	{
		if (texts_index(&layers, layer) < 0)
			array_add(&layers, layer);
	}
	return layers;
}

static void
add_items(Facts *facts, const Report *report)
{
	array_each(ReportNode, node, &report->nodes)
	{
		Item *item = pg_malloc(sizeof(Item));

		*item = (Item){.vertex.name = node->vertex.name,
					   .node = node,
					   .anchor = html_anchor(node->vertex.name),
					   .index = node_index,
					   .layer = texts_index(&facts->layers, layer_name(node))};
		array_add(&facts->items, item);
	}
	array_each(Item, item, &facts->items)
	{
		array_each(Vertex, vertex, &item->node->vertex.parents)
		{
			Item *parent = array_find(&facts->items, vertex->name);

			if (parent != NULL && parent != item)
				graph_link(&parent->vertex, &item->vertex);
		}
	}
}

static const char *
names_as_json(const Facts *facts)
{
	Array names = {0};

	array_each(Item, item, &facts->items)
		array_add(&names, item->vertex.name);
	return json_strings(&names);
}

/* A query about Kafka may fail, so a transaction that is open may be left aborted. */
Facts
facts_read(const Report *report)
{
	Facts facts = {.layers = layers_in_use(report)};
	const char *names;
	const Array *rows;

	add_items(&facts, report);
	names = names_as_json(&facts);
	facts.session = array_at(rows_of(server_query(session_query, NO_PARAMETERS)), 0);

	rows = rows_of(server_query(datasets_query, PARAMETERS(names)));
	array_each(Row, row, rows)
		owner_of(&facts, row)->dataset = row;
	rows = rows_of(server_query(relations_query, PARAMETERS(names)));
	array_each(Row, row, rows)
		owner_of(&facts, row)->relation = row;

	distribute(&facts, server_query(columns_query, PARAMETERS(names)), offsetof(Item, columns));
	distribute(&facts, server_query(flows_query, PARAMETERS(names)), offsetof(Item, flows));
	distribute(&facts, server_query(expectations_query, PARAMETERS(names)),
			   offsetof(Item, expectations));
	distribute(&facts, server_query(refreshes_query, PARAMETERS(names)), offsetof(Item, refreshes));
	read_topics(&facts, names);

	array_each(Item, item, &facts.items)
	{
		item->state = state_of(item);
		item->kind = kind_of(item);
	}
	return facts;
}
