/*
 * Running Graphviz.
 */
#ifndef PGDLT_REPORT_DOT_H
#define PGDLT_REPORT_DOT_H

extern void dot_place(const char *graph, int count, double *y);

#endif
