/*
 * Whether a dataset's last refresh has failed.
 */
#ifndef DLT_FAILURE_H
#define DLT_FAILURE_H

#include "catalog/dataset.h"

/* The last thing to happen to a dataset since its last good refresh: an error or a reset. */
typedef struct LastError
{
	int64 event_id; /* these three are 0 and NULL unless it is an error */
	char *message;
	int sqlstate;
	TimestampTz at; /* of that refresh, if it is neither */
} LastError;

extern LastError failure_find_event(int32 dataset_id);
extern char *failure_find(const Dataset *dataset);
extern int failure_errschema(Oid relid);
extern void failure_rethrow(ErrorData *error, const Dataset *dataset);

#endif
