/*
 * Numbers as people write them.
 */
#ifndef DLT_NUMBER_H
#define DLT_NUMBER_H

#include "format/options.h"

/* The most that number_read() adds to the length of a number, with the zero byte. */
#define NUMBER_EXTRA_BYTES 1

extern bool number_read(const char *text, int length, Convention convention, char *plain);
extern int number_conventions(const char *text, int length);
extern bool number_to_int64(const char *text, int length, int64 *result);

#endif
