/*
 * The datasets that the database has, and what they read.
 */
#ifndef PGDLT_DEPLOYED_H
#define PGDLT_DEPLOYED_H

#include "cli/server/target.h"

/* A row of dlt.datasets, or with no kind, something else that one reads. */
typedef struct Deployed
{
	Vertex vertex;
	const char *kind;
	const char *pipeline;
	const char *state;
	const char *last_refresh; /* this and the next four may be NULL */
	const char *last_method;
	const char *pending_rows;
	const char *staleness; /* in seconds */
	const char *last_error;
	bool is_owned;
	bool allows_reset;

	Entry *entry;			  /* that it was built from, in this target */
	const char *orphan_layer; /* set if it looks like the target's, but has no file */
} Deployed;

extern Array deployed_read(const Site *site);
extern Deployed *deployed_find(const Array *all, const Entry *dataset);

#endif
