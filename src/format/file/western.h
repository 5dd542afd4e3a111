/*
 * Whether bytes that are not UTF-8 can be taken for Windows-1252.
 */
#ifndef DLT_WESTERN_H
#define DLT_WESTERN_H

extern int western_find_doubt(const char *text, int count);

#endif
