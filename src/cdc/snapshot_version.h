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
	bool is_older;	   /* it is lower than the last snapshot's */
	const Datum *last; /* the last snapshot's version, or NULL */
} SnapshotVersion;

typedef struct VersionReader VersionReader;

extern Node *snapshot_version_expression(const Query *query);
extern List *snapshot_version_reads(Query *query, TupleDesc source);

extern VersionReader *snapshot_version_begin(const Layout *layout, const Flow *flow,
											 TupleDesc source);
extern void snapshot_version_put(VersionReader *self, TupleTableSlot *row);
extern SnapshotVersion snapshot_version_end(VersionReader *self);
extern bool snapshot_version_is_older(const Dataset *dataset, const Flow *flow, const Query *query);
extern void snapshot_version_save(const Layout *layout, const SnapshotVersion *version);

extern void snapshot_version_refuse_older(const Layout *layout, const Flow *flow,
										  const SnapshotVersion *version);
extern void snapshot_version_refuse_null(const Layout *layout, const Flow *flow);

#endif
