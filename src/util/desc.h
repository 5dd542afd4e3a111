/*
 * The columns of tuple descriptors.
 */
#ifndef DLT_DESC_H
#define DLT_DESC_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

extern int column_index(TupleDesc desc, const char *name);
extern List *column_names(TupleDesc desc);
extern char *column_type_sql(Oid type, int32 typmod, Oid collation);
extern void column_copy(TupleDesc to, int index, const char *name, Form_pg_attribute from);
extern void column_copy_base(TupleDesc to, int index, const char *name, Form_pg_attribute from);
extern TupleDesc columns_merge(TupleDesc desc, TupleDesc more);
extern TupleDesc columns_first(TupleDesc desc, int count);
extern TupleDesc columns_extend(TupleDesc desc, int extra);
extern TupleDesc columns_add_int64(TupleDesc desc, int extra);

#endif
