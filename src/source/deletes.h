/*
 * Telling which rows of a streaming query stand for deletes.
 */
#ifndef DLT_DELETES_H
#define DLT_DELETES_H

#include "nodes/parsenodes.h"

#include "catalog/dataset.h"

extern int deletes_show(Query *query);
extern void deletes_refuse_hidden(const Query *query, const Dataset *dataset);
extern void deletes_check_backlog(const Query *query, List *cursors, const Dataset *dataset);

#endif
