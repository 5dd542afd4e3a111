/*
 * The names of columns in users' SQL.
 */
#ifndef DLT_MENTION_H
#define DLT_MENTION_H

extern bool mention_exists(const char *text, const char *name);
extern char *mention_rename(const char *text, const char *from, const char *to);
extern char *mention_rename_declared(const char *text, const char *from, const char *to);

#endif
