/*
 * Where an apply_changes target remembers the sequence of each key.
 */
#ifndef DLT_SEQUENCES_H
#define DLT_SEQUENCES_H

#include "catalog/dataset.h"
#include "write/target.h"
#include "write/writer.h"

typedef struct Sequences
{
	int key_count;
	int count;
	Target *target; /* the side table: the key, and then the sequence */
	Finder *finder; /* NULL if it is empty */
	Writer *writer;
	List *kept;			 /* the numbers of the dataset's columns that hold the sequence */
	TupleTableSlot *row; /* to write */

	/* Of the key last looked up. */
	bool has_side_row;
	bool is_purged; /* a repeat of its last event must not bring it back */
	bool is_known;
	Datum *values;
} Sequences;

extern char *sequences_table_name(int32 dataset_id);
extern void sequences_create(const Dataset *dataset, List *terms);
extern TupleDesc sequences_desc(const Dataset *dataset);

extern Sequences *sequences_open(const Dataset *dataset);
extern void sequences_look_up(Sequences *self, TupleTableSlot *key, TupleTableSlot *stored);
extern void sequences_remember(Sequences *self, TupleTableSlot *key, const Datum *sequence,
							   bool is_purged);
extern void sequences_forget(Sequences *self);
extern void sequences_close(Sequences *self);

#endif
