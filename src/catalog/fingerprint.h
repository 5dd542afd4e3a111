/*
 * The hashes of the rows that a flow gave when it ran once.
 */
#ifndef DLT_FINGERPRINT_H
#define DLT_FINGERPRINT_H

#include "nodes/pg_list.h"

/* catalog.sql describes the fields. */
typedef struct FingerprintPart
{
	int32 flow_id;
	int32 number;
	List *columns;
	int count;
	int64 *hashes;
} FingerprintPart;

extern FingerprintPart *fingerprint_get(int32 flow_id, int32 number);
extern void fingerprint_add(const FingerprintPart *part);
extern void fingerprint_forget(int32 flow_id);

#endif
