/*
 * The text in each box of the graph.
 */
#ifndef PGDLT_REPORT_LABEL_H
#define PGDLT_REPORT_LABEL_H

#include "cli/report/facts.h"

/* In pixels: a character of a label, and the room before one, which holds the state's mark. */
#define LABEL_PITCH 7.83
#define LABEL_INDENT 25

extern const char **labels_choose(const Facts *facts);
extern const char *label_caption(const Item *item);
extern int label_box_width(const char *label, const char *caption);

#endif
