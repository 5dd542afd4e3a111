/*
 * Taking numbers from our sequences.
 */
#ifndef DLT_SEQUENCE_H
#define DLT_SEQUENCE_H

extern int64 sequence_take(Oid sequence, int64 count);
extern int64 sequence_take_from(Oid sequence, int64 least, int64 count);

#endif
