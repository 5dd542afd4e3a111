/*
 * The SQL of steps.
 */
#ifndef DLT_SQL_H
#define DLT_SQL_H

#include "ivm/step/step.h"

/* How one input takes part in one term of a delta. */
typedef enum InputForm
{
	INPUT_NEW,	 /* its present rows */
	INPUT_DELTA, /* its delta */
	INPUT_UNDO,	 /* its delta, negated */
	INPUT_BEFORE /* the old row of an input that has just one */
} InputForm;

extern List *sql_names(char letter, int first, int count);
extern List *sql_var_names(List *vars);
extern char *sql_alias(const char *name, List *columns);
extern char *sql_select_list(List *columns);
extern char *sql_expression(Node *expression, int width);
extern char *sql_sort_key(const SortKey *key, const char *value);
extern char *sql_order_by(List *order, int width);
extern char *sql_rows_name(const char *kind, const Step *step);
extern List *sql_operand_columns(const Step *step, int operand);
extern char *sql_operand(const Step *step, int operand, InputForm form);

extern char *sql_for_table(Oid relid, List *columns, bool only);
extern char *sql_for_join_term(const Step *step, const InputForm *forms, const char *condition);
extern char *sql_for_expansion(const Step *step, InputForm form);
extern char *sql_for_step(const Step *step);
extern void sql_write_step(Step *step);

#endif
