/*
 * The SQL that computes the state of an aggregate step from its input.
 */
#ifndef DLT_GROUP_SQL_H
#define DLT_GROUP_SQL_H

#include "ivm/step/step.h"

extern char *groups_sql(const Step *step, const char *condition);
extern char *rescan_condition(const Step *step, List *null_patterns, int pattern);
extern char *extremes_sql(const Step *step, TupleDesc *desc);

#endif
