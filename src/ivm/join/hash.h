/*
 * Looking rows in memory up by a hash of their keys.
 */
#ifndef DLT_JOIN_HASH_H
#define DLT_JOIN_HASH_H

#include "ivm/join/graph.h"
#include "ivm/join/joiner.h"

typedef struct HashScan HashScan;

extern HashScan *hash_scan_begin(Joiner *joiner, const RowSet *set, List *keys);
extern void hash_scan_seek(HashScan *scan, const Datum *given);
extern void hash_scan_rewind(HashScan *scan);
extern const SetRow *hash_scan_next(HashScan *scan);

#endif
