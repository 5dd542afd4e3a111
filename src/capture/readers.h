/*
 * Adding and removing readers.
 */
#ifndef DLT_READERS_H
#define DLT_READERS_H

#include "capture/position.h"
#include "catalog/dataset.h"

/* What a flow wants of one table. */
typedef struct Demand
{
	Oid relid;
	int needs;
	List *columns;	 /* names of those it reads */
	bool is_pending; /* a refresh has found that capture does not serve it yet */
} Demand;

extern List *demand_merge(List *demands, const Demand *addition);
extern List *demand_add(List *demands, Oid relid, int needs, const Bitmapset *columns);
extern bool readers_are_set(int32 flow_id, List *demands);
extern void readers_set(int32 dataset_id, int32 flow_id, Oid owner, List *demands);
extern void readers_repair(const Dataset *dataset, int32 flow_id, List *demands);
extern bool readers_check(const Dataset *dataset, int32 flow_id, List *demands);
extern void readers_restart(int32 flow_id);

extern void readers_forget_source(const Source *source);

#endif
