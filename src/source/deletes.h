/*
 * Telling which rows of a streaming query stand for deletes.
 */
#ifndef DLT_DELETES_H
#define DLT_DELETES_H

#include "nodes/parsenodes.h"

extern Query *deletes_show(const Query *query, int *column);

#endif
