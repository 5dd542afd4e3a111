/*
 * Reading a partition of a WINDOW step's state in order, from any place and in either direction.
 */
#ifndef DLT_WINDOW_READER_H
#define DLT_WINDOW_READER_H

#include "access/sdir.h"

#include "ivm/window/ordering.h"

typedef struct PartitionReader PartitionReader;

extern PartitionReader *partition_reader_open(const Ordering *ordering);
extern void partition_reader_catch_up(PartitionReader *self);
extern bool partition_reader_can_seek(PartitionReader *self, TupleTableSlot *row);
extern void partition_reader_sort(PartitionReader *self, TupleTableSlot *row);
extern void partition_reader_rewind(PartitionReader *self, TupleTableSlot *row);
extern void partition_reader_seek(PartitionReader *self, TupleTableSlot *row,
								  ScanDirection direction);
extern TupleTableSlot *partition_reader_next(PartitionReader *self);
extern void partition_reader_close(PartitionReader *self);

#endif
