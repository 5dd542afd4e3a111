/*
 * Anonymous rows whose fields have names.
 */
#ifndef DLT_FIELDNAMES_H
#define DLT_FIELDNAMES_H

#include "nodes/primnodes.h"

extern Node *fieldnames_attach(RowExpr *row, List *names);
extern Node *fieldnames_spell_out(Node *node);

#endif
