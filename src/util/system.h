/*
 * Reading the server's catalogs where it keeps no cache.
 */
#ifndef DLT_SYSTEM_H
#define DLT_SYSTEM_H

#include "access/attnum.h"
#include "nodes/pg_list.h"

extern List *system_rows(Oid catalog, Oid index, AttrNumber column, Oid value);
extern List *system_dependencies_of(Oid catalog, Oid object);
extern List *system_dependencies_on(Oid catalog, Oid object);

#endif
