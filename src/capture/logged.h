/*
 * Which columns a log holds.
 */
#ifndef DLT_LOGGED_H
#define DLT_LOGGED_H

#include "nodes/bitmapset.h"

#include "catalog/source.h"

extern List *logged_column_names(Oid relid, const Bitmapset *columns);
extern char *logged_first_attributes(Oid relid, int needs, List *names);
extern char *logged_value_in_older_rows(Oid root, const char *name);
extern void logged_sync_columns(Source *source);
extern void logged_set_late_column(Source *source, const char *name, int64 last_batch, char *value);
extern void logged_renew_column(Source *source, const char *name);
extern void logged_drop_column(Source *source, const char *name);
extern void logged_rename_column(Source *source, const char *from, const char *to);

#endif
