/*
 * Group keys that name a period of time.
 */
#ifndef DLT_PERIOD_H
#define DLT_PERIOD_H

#include "ivm/step/step.h"

typedef struct PeriodKey
{
	int key;	 /* which of an aggregate step's keys it is */
	Node *value; /* over the operands of that step's input, a SELECT step */
	Var *column; /* the time that it is computed from */
} PeriodKey;

extern Var *period_column(Node *value);
extern bool period_key_find(const Step *step, PeriodKey *period);
extern char *period_condition(const PeriodKey *period, const char *value);

#endif
