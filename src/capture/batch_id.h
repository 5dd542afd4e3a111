/*
 * Taking a batch's id from its log's sequence.
 */
#ifndef DLT_BATCH_ID_H
#define DLT_BATCH_ID_H

extern int64 batch_id_take(Oid sequence);

#endif
