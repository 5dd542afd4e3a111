/*
 * The graph, as SVG.
 */
#ifndef PGDLT_REPORT_DRAWING_H
#define PGDLT_REPORT_DRAWING_H

#include "lib/stringinfo.h"

#include "cli/report/layout.h"

extern void drawing_write_bands(StringInfo out, const Facts *facts, const Layout *layout);
extern void drawing_write_graph(StringInfo out, const Facts *facts, const Layout *layout);
extern void drawing_write_selection(StringInfo out, const Layout *layout, const Item *item);

#endif
