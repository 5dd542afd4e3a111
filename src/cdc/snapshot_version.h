/*
 * The version of a snapshot.
 */
#ifndef DLT_CDC_SNAPSHOT_VERSION_H
#define DLT_CDC_SNAPSHOT_VERSION_H

#include "catalog/flow.h"
#include "cdc/layout.h"

typedef struct SnapshotVersion
{
	Datum value;
	bool is_null;
	bool is_repeated;  /* the last snapshot had it too */
	char *why_skipped; /* a phrase if it is older than that, else NULL */
} SnapshotVersion;

extern Node *snapshot_version_term(const Query *query);
extern List *snapshot_version_reads(Query *query, TupleDesc source);
extern SnapshotVersion snapshot_version_take(const Layout *layout, const Flow *flow);
extern void snapshot_version_refuse_null(const Layout *layout, const Flow *flow);

#endif
