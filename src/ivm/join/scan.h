/*
 * Looking a table's rows up through an index.
 */
#ifndef DLT_JOIN_SCAN_H
#define DLT_JOIN_SCAN_H

#include "ivm/join/index.h"

typedef struct KeyScan KeyScan;

extern KeyScan *key_scan_begin(Joiner *joiner, const Step *step, const IndexChoice *choice,
							   int64 *rejected);
extern bool key_scan_run(KeyScan *scan, const Datum *given, RowVisitor visit, void *arg);
extern double key_scan_cost(const KeyScan *scan);
extern void key_scan_end(KeyScan *scan);

#endif
