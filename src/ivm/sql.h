/*
 * The SQL of steps.
 */
#ifndef DLT_SQL_H
#define DLT_SQL_H

#include "ivm/step.h"

/* How one input takes part in one term of a join's delta. */
typedef enum InputForm
{
	INPUT_NEW,	 /* its present rows */
	INPUT_DELTA, /* its delta */
	INPUT_UNDO,	 /* its delta, negated */
	INPUT_OLD	 /* INPUT_NEW and INPUT_UNDO together */
} InputForm;

extern char *sql_for_table(Oid relid, List *columns, bool only);
extern void sql_write_step(Step *step);
extern char *sql_delta_name(const Step *step);
extern char *sql_for_term(const Step *step, const InputForm *forms);
extern char *sql_for_groups(const Step *step, const char *condition);

#endif
