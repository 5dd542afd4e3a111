/*
 * A digest of the objects that a query's result rests on.
 */
#ifndef DLT_FINGERPRINT_H
#define DLT_FINGERPRINT_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef struct Fingerprint
{
	StringInfoData outline;
	uint64 details;
	bool outline_is_partial; /* the details have a function or dictionary of the user's besides */
	List *relations;		 /* whose change calls for a new look */
	List *functions;		 /* that the queries call, but for built-in ones */
	List *types;			 /* of the user's that they rest on */
	bool may_name_any_type;	 /* as the body of a function can */
} Fingerprint;

extern Fingerprint *fingerprint_take(List *queries);
extern void fingerprint_add_detail(Fingerprint *fingerprint, const char *fact);

#endif
