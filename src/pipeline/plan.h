/*
 * A dataset's flows, made ready to run.
 */
#ifndef DLT_PLAN_H
#define DLT_PLAN_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "ivm/plan/viewplan.h"
#include "source/source.h"

typedef struct FlowPlan
{
	Flow *flow;
	Query *query; /* may be NULL for a view */
	List *streams;
	List *demands;		   /* on the change logs of its tables */
	List *sources;		   /* a SourcePlan for each source that it reads */
	List *messages;		   /* its MessageStreams */
	ViewPlan *view;		   /* for a materialized view's flow */
	ViewPlan *watch;	   /* for a route, or a feed's stores: what its query rests on */
	struct Totals *totals; /* if its query aggregates; "query" is then the part below that */
	bool isolates_rows;	   /* it may set aside a row on which it fails */
	bool awaits_capture;   /* one of its demands is pending */
	bool needs_polling;	   /* its tables can change with no commit to tell of it */
	char *signature;	   /* for an exact mirror: of the objects that its query rests on */
	char *trouble;		   /* why the dataset is failed although the flow can run; or NULL */
	List *gained;		   /* the columns that its tables have gained, where its query has * */
} FlowPlan;

extern void plan_init(void);
extern void plan_refuse_stalled(const Dataset *dataset);
extern List *plan_build(const Dataset *dataset);
extern void plan_set_readers(const Dataset *dataset, List *flows);
extern void plan_lock_plain_inputs(List *datasets);
extern List *plan_get(const Dataset *dataset, bool starts_over);
extern bool plan_is_mirror(const FlowPlan *plan);
extern bool plan_has_calls(const FlowPlan *plan);
extern bool plan_must_reread(const FlowPlan *plan);
extern const FlowPlan *plan_find(List *flows, const char *name);
extern void plan_invalidate(const Dataset *dataset);
extern void plan_redefine(Dataset *dataset);
extern void plan_free_obsolete(void);

#endif
