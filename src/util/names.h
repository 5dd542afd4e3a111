/*
 * Names as users type them, and lists of strings.
 */
#ifndef DLT_NAMES_H
#define DLT_NAMES_H

#include "foreign/foreign.h"
#include "nodes/pg_list.h"
#include "nodes/primnodes.h"

extern bool name_is_plain(const char *text);
extern List *name_split(const char *name);
extern RangeVar *name_to_range_var(const char *name);
extern char *name_of_column(const char *name, List *columns);
extern ForeignServer *name_to_server(const char *name, const char *wrapper);
extern char *names_nearest(const char *name, List *candidates);

extern int strings_position(List *strings, const char *string);
extern bool strings_contain(List *strings, const char *string);
extern bool strings_equal(List *a, List *b);
extern bool strings_same_set(List *a, List *b);
extern const char *string_as_utf8(const char *string);
extern uint32 string_checksum(const char *string);
extern bool string_equal(const char *a, const char *b);
extern List *strings_copy(List *strings);
extern List *strings_add(List *strings, const char *string);
extern List *strings_remove(List *strings, const char *string);
extern List *strings_replace(List *strings, const char *from, const char *to);
extern char *strings_join(List *strings, const char *separator);
extern char *names_join(List *names);
extern Datum strings_to_array(List *strings);
extern List *strings_from_array(Datum array);

#endif
