/*
 * What a streaming query had made of the rows that leave its streams.
 */
#ifndef DLT_DEPARTURES_H
#define DLT_DEPARTURES_H

#include "source/trace.h"

typedef struct Departures Departures;

/*
 * Takes a row of the query's result, of which only the wanted columns need be right.  Unless it is
 * certain, the query may never have given that row, and only its keys are right.
 */
typedef void (*DepartureSink)(TupleTableSlot *row, bool is_certain, void *arg);

extern void departures_refuse_key(const char *key, const char *target);
extern void departures_refuse_unknown(const Query *query, List *keys, const char *target);
extern bool departures_have_unique_keys(const Query *query, List *keys);
extern Departures *departures_begin(const Query *query, List *keys, bool has_unique_keys,
									List *wanted, DepartureSink sink, void *arg);
extern void departures_put(Departures *self, const Cursor *cursor, TupleTableSlot *row,
						   ChangeKind kind);
extern void departures_end(Departures *self);

#endif
