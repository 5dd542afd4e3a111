/*
 * Strings, all of which are UTF-8.
 */
#ifndef PGDLT_TEXT_H
#define PGDLT_TEXT_H

#include "cli/util/array.h"

extern bool text_equal(const char *a, const char *b);
extern bool text_starts_with(const char *text, const char *prefix);
extern bool text_ends_with(const char *text, const char *suffix);
extern char *text_lower(const char *text);
extern char *text_replace(const char *text, const char *old, const char *new);
extern int text_width(const char *text);

extern bool is_name_byte(char byte);
extern bool is_plain_name(const char *text);
extern char *quote_name(const char *name);
extern char *quote_qualified(const char *schema, const char *name);
extern bool is_one_of(const char *word, const char *choices);

extern Array texts_split(const char *text, const char *separators);
extern char *texts_join(const Array *texts, const char *separator);
extern int texts_index(const Array *texts, const char *text);
extern char *texts_nearest(const Array *texts, const char *text);

#endif
