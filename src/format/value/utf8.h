/*
 * Taking in text that claims to be UTF-8.
 */
#ifndef DLT_FORMAT_VALUE_UTF8_H
#define DLT_FORMAT_VALUE_UTF8_H

extern const char *utf8_to_server(const char **text, int *length);

#endif
