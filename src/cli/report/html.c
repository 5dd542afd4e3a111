/*
 * Writing HTML and SVG.
 *
 * All text reaches the page as an argument of html(), which escapes it.
 */
#include "postgres_fe.h"

#include "cli/report/html.h"

/* The result is safe in an element, and in an attribute with either kind of quotes. */
static void
append_escaped(StringInfo out, const char *text)
{
	for (; *text != '\0'; text++)
	{
		if (strchr("<>&\"'", *text) != NULL)
			appendStringInfo(out, "&#%d;", *text);
		else
			appendStringInfoChar(out, *text);
	}
}

/* The markup may have %s, which is escaped and may be NULL, %d, %g and %%. */
void
html(StringInfo out, const char *markup, ...)
{
	va_list arguments;

	va_start(arguments, markup);
	for (const char *c = markup; *c != '\0'; c++)
	{
		if (*c != '%' || *++c == '%')
			appendStringInfoChar(out, *c);
		else if (*c == 'd')
			appendStringInfo(out, "%d", va_arg(arguments, int));
		else if (*c == 'g')
			appendStringInfo(out, "%g", va_arg(arguments, double));
		else
		{
			const char *text = va_arg(arguments, const char *);

			Assert(*c == 's');
			append_escaped(out, text ? text : "");
		}
	}
	va_end(arguments);
}

/* An id for the name.  It has no hyphen, which all the page's other ids have. */
char *
html_anchor(const char *name)
{
	StringInfoData anchor;

	initStringInfo(&anchor);
	for (const char *c = name; *c != '\0'; c++)
	{
		if (!IS_HIGHBIT_SET(*c) && (isalnum((uint8) *c) || *c == '_' || *c == '.'))
			appendStringInfoChar(&anchor, *c);
		else
			appendStringInfo(&anchor, "~%02x", (uint8) *c);
	}
	return anchor.data;
}

/* With commas between thousands. */
char *
spell_count(double count)
{
	StringInfoData text;
	const char *digits = psprintf("%.0f", count);

	initStringInfo(&text);
	for (const char *c = digits; *c != '\0'; c++)
	{
		if (c > digits && c[-1] != '-' && strlen(c) % 3 == 0)
			appendStringInfoChar(&text, ',');
		appendStringInfoChar(&text, *c);
	}
	return text.data;
}

char *
spell_seconds(double seconds)
{
	if (seconds < 1)
		return psprintf("%.*f ms", seconds < 0.01, seconds * 1000);
	if (seconds < 120)
		return psprintf("%.*f s", seconds < 10, seconds);
	if (seconds < 2 * 3600)
		return psprintf("%.0f min", seconds / 60);
	if (seconds < 48 * 3600)
		return psprintf("%.0f h", seconds / 3600);
	return psprintf("%.0f days", seconds / (24 * 3600));
}
