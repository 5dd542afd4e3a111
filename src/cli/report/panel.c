/*
 * The panel that tells all about one item.  A part with nothing to show is left out.
 */
#include "postgres_fe.h"

#include "cli/report/chart.h"
#include "cli/report/html.h"
#include "cli/report/panel.h"
#include "cli/util/text.h"

/* A link that opens the item's panel, and brings its box into view. */
void
panel_write_link(StringInfo out, const Item *item)
{
	const StateLook *look = &state_looks[item->state];

	html(out, "<a class='link %s' href='#%s'><b title='%s'>%s</b><span>%s</span></a>", look->class,
		 item->anchor, look->word, look->mark, item->vertex.name);
}

static void
write_fact(StringInfo out, const char *name, const char *value)
{
	if (value != NULL)
		html(out, "<dt>%s</dt><dd>%s</dd>", name, value);
}

static void
write_paragraph(StringInfo out, const char *class, const char *text)
{
	if (text != NULL)
		html(out, "<p class='%s'>%s</p>", class, text);
}

static void
write_heading(StringInfo out, const Item *item)
{
	const StateLook *look = &state_looks[item->state];
	const char *comment = row_text(item->relation, "comment");

	html(out, "<a class='close' href='#no-selection' title='Back to the list'>✕</a>");
	html(out, "<h2><a href='#%s' title='Show in the graph'>%s</a></h2>", item->anchor,
		 item->vertex.name);
	html(out, "<p><span class='chip %s' title='%s'>%s %s</span> %s</p>", look->class, look->meaning,
		 look->mark, look->word, item->kind);
	write_paragraph(out, "comment", comment);
	if (!text_equal(comment, item->node->description))
		write_paragraph(out, "comment", item->node->description);
	write_paragraph(out, "note", item->node->note);
	if (item->dataset == NULL)
		write_paragraph(out, "faint", look->meaning);
}

/* Show the last error.  An error that a later refresh got past is shown more quietly. */
static void
write_error(StringInfo out, const Item *item)
{
	const Row *failure = NULL;
	const char *message = row_text(item->dataset, "last_error");
	bool is_current = item->state == STATE_FAILED;

	array_each(Row, refresh, &item->refreshes)
	{
		if (row_bool(refresh, "is_failure"))
			failure = refresh;
	}
	if (message == NULL)
		message = row_text(failure, "message");
	if (message == NULL && !is_current)
		return;
	html(out, "<h3>Last error <small>%s%s</small></h3><div class='error%s'>",
		 row_text(failure, "at"), is_current ? "" : ", since recovered", is_current ? "" : " past");
	write_paragraph(out, "message", message ? message : "Only the dataset's owner may see it.");
	if (text_equal(message, row_text(failure, "message")))
	{
		write_paragraph(out, "detail", row_text(failure, "detail"));
		write_paragraph(out, "detail", row_text(failure, "hint"));
	}
	html(out, "</div>\n");
}

static const char *
spell_amount(double count, const char *noun)
{
	return psprintf("%s %s%s", spell_count(count), noun, count == 1 ? "" : "s");
}

static void
write_lag(StringInfo out, const Item *item)
{
	double pending = row_number(item->dataset, "pending_rows");
	double staleness = row_number(item->dataset, "staleness");

	if (pending > 0 && staleness > 0)
		write_fact(
			out, "Lag",
			psprintf("%s, up to %s old", spell_amount(pending, "row"), spell_seconds(staleness)));
	else if (staleness > 0)
		write_fact(out, "Lag", psprintf("changes up to %s old", spell_seconds(staleness)));
	else if (pending > 0)
		write_fact(out, "Lag", spell_amount(pending, "row"));
	else if (row_text(item->dataset, "staleness") != NULL)
		write_fact(out, "Lag", "none");
	else if (item->dataset != NULL && item->topics.count == 0 && item->kafka_error == NULL)
		write_fact(out, "Lag", "unknown: no change log to go by");
	array_each(Row, topic, &item->topics)
		write_fact(out, "Kafka lag",
				   psprintf("%s in %s%s",
							row_text(topic, "lag") ?
								spell_amount(row_number(topic, "lag"), "message") :
								"unknown",
							row_text(topic, "topic"),
							row_bool(topic, "is_live") ? "" : " (the brokers did not answer)"));
	if (item->kafka_error != NULL)
		write_fact(out, "Kafka lag", psprintf("unknown: %s", item->kafka_error));
}

static void
write_summary(StringInfo out, const Item *item)
{
	html(out, "<dl>");
	write_fact(out, "Blocked by", row_text(item->dataset, "blocked_by"));
	write_lag(out, item);
	write_fact(out, "Last refresh", row_text(item->dataset, "last_refresh"));
	write_fact(out, "File", item->node->file);
	html(out, "</dl>\n");
}

static void
write_settings(StringInfo out, const Row *dataset)
{
	if (dataset == NULL)
		return;
	html(out, "<h3>Settings</h3><dl>");
	write_fact(out, "Pipeline", row_text(dataset, "pipeline"));
	write_fact(out, "Owner", row_text(dataset, "owner"));
	write_fact(out, "Refresh policy", row_text(dataset, "refresh_policy"));
	write_fact(out, "Partitioned by", row_text(dataset, "partition_by"));
	html(out, "</dl>\n");
}

/* The rate is rounded down, so that 100% means that no row failed. */
static void
write_expectation(StringInfo out, const Row *expectation)
{
	double passed = row_number(expectation, "passed");
	double failed = row_number(expectation, "failed");

	html(out, "<div class='expectation'><p><span>%s <small>%s</small></span>",
		 row_text(expectation, "name"), row_text(expectation, "action"));
	if (passed + failed > 0)
	{
		double rate = (int) (1000 * passed / (passed + failed)) / 10.0;

		html(out, "<small>%s of %s failed</small><b>%g%%</b></p>", spell_count(failed),
			 spell_count(passed + failed), rate);
		html(out, "<div class='rate'><div style='width:%g%%'></div></div>", rate);
	}
	else
		html(out, "<small>no rows yet</small></p>");
	html(out, "<code>%s</code></div>\n", row_text(expectation, "condition"));
}

/* Show a query, which may be NULL, without the blank lines around it. */
static void
write_query(StringInfo out, const char *query)
{
	size_t length;

	if (query == NULL)
		return;
	while (query[strspn(query, " \t\r")] == '\n')
		query = strchr(query, '\n') + 1;
	for (length = strlen(query); length > 0 && strchr(" \t\r\n", query[length - 1]);)
		length--;
	html(out, "<pre>%s</pre>\n", pnstrdup(query, length));
}

static void
write_flow(StringInfo out, const Row *flow, bool is_alone)
{
	if (!is_alone)
		html(out, "<h4>%s <small>%s</small></h4>", row_text(flow, "flow"), row_text(flow, "kind"));
	write_query(out, row_text(flow, "query"));
	html(out, "<dl>");
	write_fact(out, "Keys", row_text(flow, "keys"));
	write_fact(out, "Sequence by", row_text(flow, "sequence_by"));
	write_fact(out, "Version", row_text(flow, "version"));
	write_fact(out, "Deletes when", row_text(flow, "apply_as_deletes"));
	write_fact(out, "Truncates when", row_text(flow, "apply_as_truncates"));
	write_fact(out, "SCD type", row_text(flow, "stored_as_scd_type"));
	html(out, "</dl>");
}

static void
write_definition(StringInfo out, const Item *item)
{
	const char *view_query = item->dataset ? NULL : row_text(item->relation, "query");

	if (item->flows.count > 0 || view_query != NULL)
		html(out, "<h3>%s</h3>", item->flows.count > 1 ? "Flows" : "Query");
	array_each(Row, flow, &item->flows)
		write_flow(out, flow, item->flows.count == 1);
	write_query(out, view_query);
}

static void
write_columns(StringInfo out, const Array *columns)
{
	if (columns->count == 0)
		return;
	html(out, "<h3>Columns <small>%d</small></h3><table>", columns->count);
	array_each(Row, column, columns)
	{
		html(out, "<tr><td>%s", row_text(column, "name"));
		write_paragraph(out, "faint", row_text(column, "comment"));
		html(out, "</td><td>%s</td></tr>", row_text(column, "type"));
	}
	html(out, "</table>\n");
}

static void
write_neighbours(StringInfo out, const char *class, const char *heading, const Array *items)
{
	if (items->count == 0)
		return;
	html(out, "<div class='%s'><h3>%s <small>%d</small></h3><div class='links'>", class, heading,
		 items->count);
	array_each(Item, item, items)
		panel_write_link(out, item);
	html(out, "</div></div>\n");
}

void
panel_write(StringInfo out, const Item *item)
{
	html(out, "<section class='panel'>");
	write_heading(out, item);
	write_summary(out, item);
	write_error(out, item);
	write_neighbours(out, "upstream", "Reads", &item->vertex.parents);
	write_neighbours(out, "downstream", "Read by", &item->vertex.children);
	if (item->refreshes.count > 0)
	{
		html(out, "<h3>Recent refreshes <small>%d</small></h3>", item->refreshes.count);
		chart_write(out, &item->refreshes);
	}
	if (item->expectations.count > 0)
		html(out, "<h3>Expectations</h3>");
	array_each(Row, expectation, &item->expectations)
		write_expectation(out, expectation);
	write_definition(out, item);
	write_columns(out, &item->columns);
	write_settings(out, item->dataset);
	html(out, "</section>\n");
}
