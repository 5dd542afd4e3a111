/*
 * What a query's result depends on besides the rows of its tables.
 */
#ifndef DLT_INSPECT_H
#define DLT_INSPECT_H

#include "lib/stringinfo.h"
#include "nodes/parsenodes.h"

/* Collects what must stay the same for a view's stored rows and state to stay valid. */
typedef struct Fingerprint
{
	StringInfoData text;
	List *relations; /* whose change calls for a new look */
	List *seen;		 /* functions and types */
} Fingerprint;

extern char *inspect_why_unstable(Node *node);
extern bool inspect_follows_clock(Node *node);
extern char *inspect_why_no_log(Query *level, int rtindex, Oid owner);
extern char *inspect_why_not_inlined(Oid view, Oid owner);
extern void fingerprint_add_query(Fingerprint *fingerprint, Query *query);

#endif
