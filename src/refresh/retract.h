/*
 * Taking back a row that was loaded before its file had the end of it.
 */
#ifndef DLT_RETRACT_H
#define DLT_RETRACT_H

#include "pipeline/plan.h"
#include "source/files/cut.h"
#include "write/writer.h"

typedef struct Retraction
{
	const Dataset *dataset;
	List *flows; /* all of the dataset's */
	const FlowPlan *plan;
	Tally *tally;
} Retraction;

extern void retract_cut_row(const CutRow *cut, void *retraction);

#endif
