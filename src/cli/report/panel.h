/*
 * The panel that tells all about one item.
 */
#ifndef PGDLT_REPORT_PANEL_H
#define PGDLT_REPORT_PANEL_H

#include "lib/stringinfo.h"

#include "cli/report/facts.h"

extern void panel_write(StringInfo out, const Item *item);
extern void panel_write_link(StringInfo out, const Item *item);

#endif
