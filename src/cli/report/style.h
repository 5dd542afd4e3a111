/*
 * The page's style sheet.
 */
#ifndef PGDLT_REPORT_STYLE_H
#define PGDLT_REPORT_STYLE_H

#include "lib/stringinfo.h"

extern void style_write(StringInfo out);

#endif
