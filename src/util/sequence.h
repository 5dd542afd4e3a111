/*
 * Taking numbers from our sequences.
 */
#ifndef DLT_SEQUENCE_H
#define DLT_SEQUENCE_H

extern int64 sequence_take(Oid sequence, int64 count);

#endif
