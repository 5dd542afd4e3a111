/*
 * What the old rows of a streaming table get in a column that it gains.
 */
#ifndef DLT_DEFINE_OLD_ROWS_H
#define DLT_DEFINE_OLD_ROWS_H

#include "define/request.h"
#include "define/reshape.h"

typedef struct OldRows
{
	List *defaulted;  /* the columns that have a default only while they are being added */
	bool are_lacking; /* the rows have nulls until the next refresh gives them their values */
} OldRows;

extern void old_rows_retype(const Dataset *dataset, const Request *request, const Flow *flow);
extern OldRows old_rows_plan(Reshape *reshape, const Request *request, Flow *flow,
							 const Flow *old_flow, bool is_only_flow);
extern void old_rows_finish(const Dataset *dataset, const OldRows *old_rows);

#endif
