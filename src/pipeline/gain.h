/*
 * The columns that a flow's sources have gained.
 */
#ifndef DLT_PIPELINE_GAIN_H
#define DLT_PIPELINE_GAIN_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "catalog/update.h"
#include "source/stars.h"

/* No column is added to a table that has had so many.  The server allows 1600. */
#define MAX_GROWN_COLUMNS 1500

/* A new column of one of a flow's leaves, or a wider type for a column of a call. */
typedef struct Gain
{
	int32 dataset_id;
	int32 flow_id;
	Oid definition; /* the stored query that lacks it */
	int leaf;
	char *name;
	Oid type;
	int32 typmod;
	int trailing;	 /* how many columns the call's function adds after the source's own */
	char *reader;	 /* what it adds to the option reader_schema, or NULL */
	char *old_value; /* as text, that the source's older rows have in it; or NULL */
	char *obstacle;	 /* why it cannot be added, as a phrase; or NULL */
	bool returns;	 /* the table has an idle column of its name */
} Gain;

extern Gain *gain_create(const Flow *flow, const Leaf *leaf, Form_pg_attribute column);
extern bool gain_name_is_taken(const Dataset *dataset, const Query *query, const Leaf *leaf,
							   const char *name);
extern bool gains_reach_table(const Dataset *dataset, const Flow *flow);
extern List *gain_idle_columns(const Dataset *dataset);
extern bool gain_may_retype(const Dataset *dataset, const Flow *flow);
extern List *gains_of_tables(const Dataset *dataset, const Flow *flow, Query *query);
extern List *gains_to_add(const Dataset *dataset, List *flows);
extern void gains_interrupt(List *gains);
extern List *gains_take(void);
extern void gains_leave_out(const Update *update, const Dataset *dataset, const Flow *flow,
							List *gains);

#endif
