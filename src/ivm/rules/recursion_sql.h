/*
 * The SQL that computes a recursion whole.
 */
#ifndef DLT_RECURSION_SQL_H
#define DLT_RECURSION_SQL_H

#include "ivm/step/step.h"

/* In the query for UNION, each time that a row is given weighs this much, and being a member 1. */
#define CANDIDATE_WEIGHT 2

extern char *recursion_sql_for_rows(const Step *step);
extern char *recursion_sql_for_candidates(const Step *step);

#endif
