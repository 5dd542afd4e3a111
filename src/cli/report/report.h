/*
 * The lineage page.
 */
#ifndef PGDLT_REPORT_H
#define PGDLT_REPORT_H

#include "cli/util/graph.h"

/* A dataset, an ordinary view, or a source: a table, files or a topic.  It need not exist. */
typedef struct ReportNode
{
	Vertex vertex; /* named as in dlt's views */
	const char *layer;
	bool is_source;			 /* the project reads it, and does not define it */
	const char *file;		 /* that defines it; may be NULL, like the rest */
	const char *description; /* from sources.yml */
	const char *note;		 /* such as that it is an orphan, or production's copy */
} ReportNode;

typedef struct Report
{
	const char *title;
	const char *target;
	Array layers; /* their names, upstream first */
	Array nodes;  /* sorted by name */
} Report;

/* The whole page.  The server is connected, and has the extension. */
extern char *report_render(const Report *report);

#endif
