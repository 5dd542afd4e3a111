/*
 * Estimating the rows of steps, and the distinct values in them.
 */
#ifndef DLT_ESTIMATE_H
#define DLT_ESTIMATE_H

#include "ivm/delta/pass.h"

/* The share of rows that is taken to meet a condition of which nothing is known. */
#define UNKNOWN_SHARE (1.0 / 3)

typedef struct StepSize
{
	double stored;		   /* the rows in its table or state, before any filter; 0 until known */
	double rows;		   /* that it gives; 0 until known */
	double scanned;		   /* that are read to compute them all */
	double largest_source; /* the rows of the largest source among those read */
} StepSize;

extern const StepSize *estimate_size(Pass *pass, const Step *step);
extern double estimate_stored_rows(Pass *pass, const Step *step);
extern double estimate_distinct(Pass *pass, const Step *join, Node *value);

#endif
