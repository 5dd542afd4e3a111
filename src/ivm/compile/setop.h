/*
 * Compiling UNION, INTERSECT and EXCEPT.
 */
#ifndef DLT_SETOP_H
#define DLT_SETOP_H

#include "ivm/compile/level.h"

extern Step *set_operation_side(Level *level, const SetOperationStmt *operation, Node *tree,
								List *marks);
extern Rows *set_operation_compile(Level *level, Node *tree);

#endif
