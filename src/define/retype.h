/*
 * Changing the type of a table's columns, with their values.
 */
#ifndef DLT_RETYPE_H
#define DLT_RETYPE_H

#include "define/declared.h"

extern void retype_attribute(Oid relid, const Column *column);
extern bool retype_is_in_place(Oid relid, const Column *column);
extern char *retype_cast_sql(Oid relid, const Column *column);
extern bool retype_can_cast(Oid relid, const Column *column);
extern bool retype_keeps_values(Oid relid, const Column *column);
extern void retype_columns(Oid relid, List *columns, List *nulled);

#endif
