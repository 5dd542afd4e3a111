/*
 * Getting a stream going again that a correction of its table has stopped.
 */
#ifndef DLT_BACKFILL_STOPPED_H
#define DLT_BACKFILL_STOPPED_H

#include "backfill/stage.h"

/* The changes that a table's streams have passed over. */
typedef struct Corrections
{
	int64 updates;
	int64 deletes;
	bool has_removals; /* whose rows were not counted, as by a truncate */
	Oid relid;		   /* of one of the tables; InvalidOid if there are none */
	List *readers;	   /* as they were, but with has_loss as it is to be */
} Corrections;

extern List *stopped_pass_over(Corrections *corrections, const Dataset *dataset, List *flows);
extern void stopped_note_losses(const Corrections *corrections);
extern void stopped_check(const Corrections *corrections, Stage *stage, Node *kept);

#endif
