/*
 * Watching the records of files and topics for new columns and wider types.
 */
#ifndef DLT_GROWTH_WATCH_H
#define DLT_GROWTH_WATCH_H

#include "catalog/update.h"
#include "format/value/record.h"
#include "pipeline/plan.h"

/* A call of read_files or the like. */
typedef struct WatchedCall
{
	const char *function;
	const char *first_argument;
	TupleDesc desc;
	int width;			/* of the source's own columns, which come first */
	int declared_count; /* of those, the first so many keep their types */
	const FormatOptions *options;
} WatchedCall;

typedef struct Watch Watch;

extern Watch *watch_create(const Dataset *dataset, const FlowPlan *plan, WatchedCall call);
extern bool watch_adds_columns(const Watch *self);
extern bool watch_has_room(const Watch *self, int count);
extern bool watch_has_news(const Watch *self);
extern void watch_see_value(Watch *self, const char *name, int column, const Field *field);
extern const char *watch_see_type(Watch *self, const char *name, int column, Oid type,
								  int32 typmod);
extern void watch_describe(Watch *self, const char *column, const char *reader,
						   const char *old_value);
extern void watch_interrupt(Watch *self);
extern void watch_end(Watch *self, const Update *update);

#endif
