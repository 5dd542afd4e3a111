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
	const char *last_refresh; /* these two may be NULL */
	const char *last_method;
	bool is_owned;
	bool allows_reset;

	/* Set by deployed_read_states().  All but the first may be NULL. */
	const char *state;
	const char *pending_rows;
	const char *staleness; /* in seconds */
	const char *last_error;
	const char *blocked_by; /* names with commas between */
	const char *blocked_by_json;

	Entry *entry;			  /* that it was built from, in this target */
	const char *orphan_layer; /* set if it looks like the target's, but has no file */
} Deployed;

extern Array deployed_read(const Site *site);
extern void deployed_read_states(const Array *all);
extern Deployed *deployed_find(const Array *all, const Entry *dataset);

#endif
