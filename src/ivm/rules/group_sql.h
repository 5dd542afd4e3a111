/*
 * The SQL that computes the state of an aggregate step from its input.
 */
#ifndef DLT_GROUP_SQL_H
#define DLT_GROUP_SQL_H

#include "ivm/step/step.h"

extern char *groups_sql(const Step *step);
extern char *rescan_sql(const Step *step, List *null_patterns, int pattern, bool by_period);
extern char *extremes_sql(const Step *step, TupleDesc *desc);

#endif
