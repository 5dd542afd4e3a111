/*
 * Writing HTML and SVG.
 */
#ifndef PGDLT_REPORT_HTML_H
#define PGDLT_REPORT_HTML_H

#include "lib/stringinfo.h"

extern void html(StringInfo out, const char *markup, ...) pg_attribute_printf(2, 3);
extern char *html_anchor(const char *name);

extern char *spell_count(double count);
extern char *spell_seconds(double seconds);

#endif
