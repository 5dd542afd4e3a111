/*
 * Results as rows: aligned for people, or as objects for --json.
 */
#include "postgres_fe.h"

#include "cli/util/output.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

static Colour
status_colour(const char *status)
{
	static const struct
	{
		const char *word;
		Colour colour;
	} colours[] = {
		{"failed", COLOUR_RED},		{"blocked", COLOUR_RED},	 {"stale", COLOUR_YELLOW},
		{"skipped", COLOUR_YELLOW}, {"orphan", COLOUR_YELLOW},	 {"rebuild", COLOUR_YELLOW},
		{"replace", COLOUR_YELLOW}, {"modified", COLOUR_YELLOW}, {"production", COLOUR_YELLOW},
		{"none", COLOUR_FAINT},		{"unchanged", COLOUR_FAINT}, {"not deployed", COLOUR_FAINT}};

	for (size_t i = 0; i < lengthof(colours); i++)
	{
		if (strcmp(status, colours[i].word) == 0)
			return colours[i].colour;
	}
	return COLOUR_GREEN;
}

/* There is a cell for each column, and any may be NULL. */
void
table_add(Table *table, const char **cells, bool is_printed)
{
	Array *row = pg_malloc0(sizeof(Array));
	Array members = {0};

	for (Column *column = table->columns; column->name != NULL; column++, cells++)
	{
		const char *shown = text_replace(printable(*cells ? *cells : ""), "\n", " ");

		if (!column->is_text_only)
			array_add(&members,
					  psprintf("\"%s\": %s", column->name,
							   column->is_number && *cells ? *cells : json_string(*cells)));
		array_add(row, shown);
		column->width = Max(column->width, text_width(is_printed ? shown : ""));
		column->width = Max(column->width, text_width(column->name));
	}
	array_add(&table->objects, psprintf("\n    {%s}", texts_join(&members, ", ")));
	if (is_printed)
		array_add(&table->waiting, row);
}

/* Print a row, or with NULL the heading. */
static void
print_row(const Table *table, const Array *row)
{
	StringInfoData line;

	initStringInfo(&line);
	for (int i = 0; table->columns[i].name != NULL; i++)
	{
		const Column *column = &table->columns[i];
		const char *text = row ? row->items[i] : column->name;
		int padding = column->width - text_width(text);
		Colour colour = COLOUR_BOLD;

		if (row != NULL)
			colour = column->is_status ? status_colour(text) : COLOUR_NONE;
		if (!column->is_json_only)
			appendStringInfo(&line, "%*s%s%*s  ", column->is_number ? padding : 0, "",
							 paint(colour, text), column->is_number ? 0 : padding, "");
	}
	while (line.len > 0 && line.data[line.len - 1] == ' ')
		line.len--;
	say("%.*s", line.len, line.data);
}

/* Print the rows so far.  Later ones line up if the columns were given their widths. */
void
table_flush(Table *table)
{
	if (table->waiting.count > 0 && !table->has_heading)
		print_row(table, NULL);
	table->has_heading |= table->waiting.count > 0;
	array_each(Array, row, &table->waiting)
		print_row(table, row);
	table->waiting.count = 0;
}

void
table_finish(Table *table)
{
	table_flush(table);
	if (table->has_heading)
		say("%s", "");
	json_set(table->key, psprintf("[%s%s]", texts_join(&table->objects, ","),
								  table->objects.count > 0 ? "\n  " : ""));
}

/* How often each word is there, as in "3 fresh, 1 failed". */
char *
table_tally(const Array *statuses)
{
	Array seen = {0};
	Array parts = {0};

	array_each(char, status, statuses)
	{
		int count = 0;

		if (texts_index(&seen, status) >= 0)
			continue;
		array_add(&seen, status);
		array_each(char, other, statuses)
			count += strcmp(other, status) == 0;
		array_add(&parts, psprintf("%d %s", count, status));
	}
	return parts.count > 0 ? texts_join(&parts, ", ") : "none";
}
