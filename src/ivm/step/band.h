/*
 * The rows that a moving threshold has passed.
 */
#ifndef DLT_BAND_H
#define DLT_BAND_H

#include "ivm/step/step.h"

typedef struct Band
{
	int input;		 /* the one-row input that has the thresholds */
	List *values;	 /* what they are compared with */
	char *check;	 /* a query that gives a row if the band holds for the input's delta */
	char *condition; /* which the rows in the band meet */
} Band;

extern List *bands_find(const Step *step);

#endif
