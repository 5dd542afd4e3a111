/*
 * The lineage page: a header, the graph, and beside it a list that an item's panel replaces.
 *
 * It has no script and loads nothing, and its policy forbids both.
 */
#include "postgres_fe.h"

#include "cli/report/drawing.h"
#include "cli/report/html.h"
#include "cli/report/panel.h"
#include "cli/report/report.h"
#include "cli/report/style.h"

#define POLICY "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"

static int
count_in_state(const Facts *facts, State state)
{
	int count = 0;

	array_each(Item, item, &facts->items)
		count += item->state == state;
	return count;
}

static void
write_head(StringInfo out, const Report *report)
{
	html(out,
		 "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
		 "<meta http-equiv='Content-Security-Policy' content=\"" POLICY "\">\n"
		 "<meta name='viewport' content='width=device-width'><title>%s: lineage</title>\n",
		 report->title);
	style_write(out);
	html(out, "</head>\n");
}

/* The legend is also the choice of a state to pick out. */
static void
write_legend(StringInfo out, const Facts *facts)
{
	html(out,
		 "<div class='legend'><label class='chip'>"
		 "<input type='radio' name='show' id='show-all' checked>all <b>%d</b></label>\n",
		 facts->items.count);
	for (State state = 0; state < STATE_COUNT; state++)
	{
		const StateLook *look = &state_looks[state];
		int count = count_in_state(facts, state);

		if (count > 0 || state != STATE_HIDDEN)
			html(out,
				 "<label class='chip %s' title='%s'>"
				 "<input type='radio' name='show' id='show-%s'%s>%s %s <b>%d</b></label>\n",
				 look->class, look->meaning, look->class, count > 0 ? "" : " disabled", look->mark,
				 look->word, count);
	}
	html(out, "</div>");
}

static void
write_header(StringInfo out, const Report *report, const Facts *facts)
{
	static const char *const zooms[] = {"overview", "small", "normal"};

	html(out, "<header><h1>%s <small>", report->title);
	if (report->target != NULL)
		html(out, "target %s · ", report->target);
	html(out, "database %s · as %s · %s</small></h1>\n", row_text(facts->session, "database"),
		 row_text(facts->session, "role"), row_text(facts->session, "at"));
	html(out, "<div role='radiogroup' aria-label='Zoom'>");
	for (size_t i = 0; i < lengthof(zooms); i++)
		html(out, "<label class='chip'><input type='radio' name='zoom' id='zoom-%s'%s>%s</label>",
			 zooms[i], i == lengthof(zooms) - 1 ? " checked" : "", zooms[i]);
	html(out, "</div>\n");
	write_legend(out, facts);
	html(out, "</header>\n");
}

static void
write_failures(StringInfo out, const Facts *facts)
{
	int count = count_in_state(facts, STATE_FAILED);

	if (count == 0)
		return;
	html(out, "<details class='failures' open><summary>Failures <small>%d</small></summary>",
		 count);
	array_each(Item, item, &facts->items)
	{
		if (item->state != STATE_FAILED)
			continue;
		panel_write_link(out, item);
		html(out, "<p>%s</p>\n", row_text(item->dataset, "last_error"));
	}
	html(out, "</details>\n");
}

static void
write_list(StringInfo out, const Facts *facts)
{
	html(out, "<nav><p class='faint'>Choose a dataset, here or in the graph.</p>\n");
	write_failures(out, facts);
	array_each(char, layer, &facts->layers)
	{
		html(out, "<details open><summary>%s</summary>\n", layer);
		array_each(Item, item, &facts->items)
		{
			if (item->layer == layer_index)
				panel_write_link(out, item);
		}
		html(out, "</details>\n");
	}
	html(out, "</nav>\n");
}

/* Each panel follows its item's anchors, so that one rule shows whichever is selected. */
static void
write_sheet(StringInfo out, const Facts *facts)
{
	Layout layout = layout_make(facts);

	html(out, "<div class='sheet' style='--width:%d;--height:%d'>", layout.width, layout.height);
	drawing_write_bands(out, facts, &layout);
	html(out, "<div class='canvas'>");
	drawing_write_graph(out, facts, &layout);
	array_each(Item, item, &facts->items)
	{
		html(out, "<div>");
		drawing_write_selection(out, &layout, item);
		panel_write(out, item);
		html(out, "</div>\n");
	}
	html(out, "</div></div>");
}

char *
report_render(const Report *report)
{
	Facts facts = facts_read(report);
	StringInfoData out;

	initStringInfo(&out);
	write_head(&out, report);
	html(&out, "<body>");
	write_header(&out, report, &facts);
	write_list(&out, &facts);
	html(&out, "<main>");
	if (facts.items.count > 0)
		write_sheet(&out, &facts);
	else
		html(&out, "<p>There are no datasets.</p>");
	html(&out, "</main></body></html>\n");
	return out.data;
}
