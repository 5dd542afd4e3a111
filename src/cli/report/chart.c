/*
 * The chart of a dataset's recent refreshes: a bar for each one's duration, and one for its rows.
 */
#include "postgres_fe.h"

#include "cli/report/chart.h"
#include "cli/report/facts.h"
#include "cli/report/html.h"
#include "cli/util/text.h"

#define WIDTH 390
#define HEIGHT 134
#define BARS_HEIGHT 44
#define DURATION_BASE 62
#define ROWS_BASE 130
#define MIN_PLACES 12 /* so that a few refreshes do not make huge bars */

static const char *
method_of(const Row *refresh)
{
	return row_bool(refresh, "is_failure") ? "failed" : row_text(refresh, "method");
}

/* The greatest value of a measure among the refreshes, or -1 if none has it. */
static double
greatest(const Array *refreshes, const char *measure)
{
	double most = -1;

	array_each(Row, refresh, refreshes)
	{
		if (row_text(refresh, measure) != NULL)
			most = Max(most, row_number(refresh, measure));
	}
	return most;
}

static void
write_tooltip(StringInfo out, const Row *refresh)
{
	static const char *const counts[] = {"inserted", "updated", "deleted", "dropped"};

	html(out, "<title>%s\n%s%s", row_text(refresh, "at"),
		 row_bool(refresh, "is_failure") ? "failed: " : "", row_text(refresh, "message"));
	if (row_text(refresh, "seconds") != NULL)
		html(out, "\ntook %s", spell_seconds(row_number(refresh, "seconds")));
	if (row_text(refresh, "rows_in") != NULL)
		html(out, "\nrows in: %s", spell_count(row_number(refresh, "rows_in")));
	for (size_t i = 0; i < lengthof(counts); i++)
	{
		if (row_number(refresh, counts[i]) > 0)
			html(out, "\n%s: %s", counts[i], spell_count(row_number(refresh, counts[i])));
	}
	html(out, "</title>");
}

static void
write_bar(StringInfo out, const Array *refreshes, int index, int step, const char *measure,
		  int base)
{
	const Row *refresh = array_at(refreshes, index);
	double value = row_number(refresh, measure);
	int height =
		2 + (value > 0 ? (int) ((BARS_HEIGHT - 2) * value / greatest(refreshes, measure)) : 0);

	if (row_bool(refresh, "is_failure"))
		html(out, "<text x='%d' y='%d'>%s</text>", index * step + step / 2, base - 2,
			 state_looks[STATE_FAILED].mark);
	else if (row_text(refresh, measure) != NULL)
		html(out, "<rect class='bar' x='%d' y='%d' width='%d' height='%d'/>", index * step + 1,
			 base - height, step - 3, height);
}

static void
write_axis(StringInfo out, int base, const char *name, const char *most)
{
	html(out, "<path d='M0 %dH%d'/><text y='%d'>%s</text>", base, WIDTH, base - BARS_HEIGHT - 6,
		 name);
	html(out, "<text x='%d' y='%d' text-anchor='end'>%s</text>", WIDTH, base - BARS_HEIGHT - 6,
		 most ? psprintf("up to %s", most) : "not recorded");
}

static void
write_key(StringInfo out, const Array *refreshes)
{
	Array methods = {0};

	html(out, "<p class='key'>");
	array_each(Row, refresh, refreshes)
	{
		const char *method = method_of(refresh);

		if (method == NULL || texts_index(&methods, method) >= 0)
			continue;
		array_add(&methods, method);
		html(out, "<span data-method='%s'>%s</span> ", method, method);
	}
	html(out, "<small>since %s</small></p>\n", row_text(array_at(refreshes, 0), "at"));
}

/* Draw the chart of some refreshes, of which there must be at least one. */
void
chart_write(StringInfo out, const Array *refreshes)
{
	int step = WIDTH / Max(refreshes->count, MIN_PLACES);
	double seconds = greatest(refreshes, "seconds");
	double rows = greatest(refreshes, "rows_in");

	html(out, "<svg class='chart' viewBox='0 0 %d %d'>", WIDTH, HEIGHT);
	write_axis(out, DURATION_BASE, "Duration", seconds >= 0 ? spell_seconds(seconds) : NULL);
	write_axis(out, ROWS_BASE, "Rows in", rows >= 0 ? spell_count(rows) : NULL);
	array_each(Row, refresh, refreshes)
	{
		html(out, "<g data-method='%s'>", method_of(refresh));
		write_tooltip(out, refresh);
		html(out, "<rect class='reach' x='%d' width='%d' height='%d'/>", refresh_index * step, step,
			 HEIGHT);
		write_bar(out, refreshes, refresh_index, step, "seconds", DURATION_BASE);
		write_bar(out, refreshes, refresh_index, step, "rows_in", ROWS_BASE);
		html(out, "</g>\n");
	}
	html(out, "</svg>");
	write_key(out, refreshes);
}
