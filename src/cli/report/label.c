/*
 * The text in each box of the graph.  Labels are monospaced, so that their width is known here.
 */
#include "postgres_fe.h"

#include "mb/pg_wchar.h"

#include "cli/report/label.h"
#include "cli/util/text.h"

#define MAX_LABEL 32 /* columns */
#define CAPTION_PITCH 6.3
#define RIGHT_PADDING 10

/* The schema of a name, with the dot after it; or "" if it has none. */
static char *
schema_of(const char *name)
{
	bool is_quoted = false;

	for (const char *c = name; *c != '\0'; c++)
	{
		is_quoted ^= *c == '"';
		if (*c == '.' && !is_quoted)
			return pnstrdup(name, c - name + 1);
	}
	return "";
}

/* Cut the middle out of a long name, since names that are alike tend to differ at one end. */
static const char *
shorten(const char *name)
{
	int length = (int) strlen(name);
	int head = 0;
	const char *tail = name;

	if (text_width(name) <= MAX_LABEL)
		return name;
	while (text_width(pnstrdup(name, head)) < MAX_LABEL / 2 - 1)
		head = Min(length, head + pg_encoding_mblen(PG_UTF8, name + head));
	while (text_width(tail) >= MAX_LABEL / 2)
		tail = Min(name + length, tail + pg_encoding_mblen(PG_UTF8, tail));
	return psprintf("%s…%s", pnstrdup(name, head), tail);
}

/*
 * The items' labels, by their indexes.  A schema is left out if all that the layer defines is in
 * it.
 */
const char **
labels_choose(const Facts *facts)
{
	const char **labels = pg_malloc0(sizeof(char *) * facts->items.count);
	const char **schemas = pg_malloc0(sizeof(char *) * facts->layers.count);

	array_each(Item, item, &facts->items)
	{
		const char **shared = &schemas[item->layer];
		const char *schema = schema_of(item->vertex.name);

		if (!item->node->is_source)
			*shared = *shared == NULL || text_equal(*shared, schema) ? schema : "";
	}
	array_each(Item, item, &facts->items)
		labels[item->index] =
			shorten(item->vertex.name + (item->node->is_source ? 0 : strlen(schemas[item->layer])));
	return labels;
}

const char *
label_caption(const Item *item)
{
	const char *word = state_looks[item->state].word;

	return item->kind ? psprintf("%s · %s", word, item->kind) : word;
}

/* The caption may be NULL. */
int
label_box_width(const char *label, const char *caption)
{
	double label_width = text_width(label) * LABEL_PITCH;
	double caption_width = caption ? text_width(caption) * CAPTION_PITCH : 0;

	return LABEL_INDENT + (int) Max(label_width, caption_width) + RIGHT_PADDING;
}
