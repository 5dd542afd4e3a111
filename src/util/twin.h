/*
 * The DDL of a dry run, on relations that other transactions are using.
 */
#ifndef DLT_TWIN_H
#define DLT_TWIN_H

#include "nodes/parsenodes.h"

typedef void (*DdlRunner)(Node *statement, const char *text);

extern bool twin_stand_in(Node *statement, const char *text, DdlRunner run);
extern void twin_hide(Oid relid);
extern void twin_take_view(Oid view, Oid twin);
extern RangeVar *twin_name(void);

#endif
