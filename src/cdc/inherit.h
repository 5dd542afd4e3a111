/*
 * Finding the values that a message leaves out as unchanged.
 */
#ifndef DLT_INHERIT_H
#define DLT_INHERIT_H

#include "catalog/flow.h"
#include "cdc/effect.h"
#include "cdc/frontier.h"
#include "cdc/layout.h"
#include "write/checker.h"

/* Where the rows go once they have their values.  Each row ends with the columns of effect.h. */
typedef struct InheritSink
{
	bool (*put)(TupleTableSlot *row, void *arg); /* false if the target is not to have its values */
	bool (*is_delete)(TupleTableSlot *row, void *arg); /* by the flow's own condition */
	void *arg;
} InheritSink;

/* What overlap.c needs to know of the flow.  The sets are of the columns of its rows. */
typedef struct OverlapRules
{
	Frontier *frontier;		   /* NULL unless deletes of change events remove or mark rows */
	Bitmapset *own_values;	   /* the kept columns that describe the row, and not its message */
	Bitmapset *deleted_values; /* those of them that a delete has too */
	bool shows_filter;		   /* the query's conditions read only deleted_values */
	bool only_marks;		   /* deletes only mark their rows, and never remove them */
} OverlapRules;

typedef struct InheritRules
{
	bool has_stream_order; /* the target's sequence is the messages' position */
	bool keeps_deleted;	   /* a key may be in the target after its row has left the source */
	bool is_filtered;	   /* a key may be missing from the target while the source has it */
	bool fails_on_error;   /* raise an error rather than wait for a value that may never come */
	OverlapRules overlap;
} InheritRules;

typedef struct Inheritance Inheritance;

extern Inheritance *inheritance_begin(const Dataset *dataset, const Flow *flow, TupleDesc source,
									  Checker *checker, InheritRules rules, InheritSink sink);
extern void inheritance_expect_old_messages(Inheritance *self);
extern void inheritance_ignore_overlaps(Inheritance *self);
extern void inheritance_put(Inheritance *self, TupleTableSlot *row);
extern void inheritance_truncate(Inheritance *self, int64 position);
extern void inheritance_end(Inheritance *self);

#endif
