/*
 * Matching the names of fields to columns.
 */
#ifndef DLT_FORMAT_VALUE_MATCHER_H
#define DLT_FORMAT_VALUE_MATCHER_H

#include "access/tupdesc.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

typedef struct Matcher Matcher;

extern char *field_column_name(const char *name, int length);
extern char *field_key(const char *name, int length);

extern Matcher *matcher_create(List *columns);
extern int matcher_count(const Matcher *matcher);
extern int matcher_find(const Matcher *matcher, const char *name, int length);
extern int matcher_find_without_accents(const Matcher *matcher, const char *name, int length);

extern void matcher_set_wanted(Matcher *matcher, TupleDesc desc, const Bitmapset *unused);
extern const FormData_pg_attribute *matcher_wanted(const Matcher *matcher, int column);
extern void matcher_set_needed(Matcher *matcher, int count);
extern bool matcher_takes_width(const Matcher *matcher, int width);

#endif
