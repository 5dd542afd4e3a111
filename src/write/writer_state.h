/*
 * The inside of a writer, for the files of this folder that make it up.
 */
#ifndef DLT_WRITER_STATE_H
#define DLT_WRITER_STATE_H

#include "commands/trigger.h"
#include "executor/executor.h"

#include "write/cascades.h"
#include "write/pairing.h"
#include "write/reorder.h"
#include "write/unique.h"
#include "write/writer.h"

/* Inserts are written in groups of this many rows or bytes. */
#define GROUP_ROWS 1000
#define GROUP_BYTES (64 * 1024)

struct Writer
{
	Relation table;
	EState *estate;
	ResultRelInfo *info;
	EPQState recheck;
	Tally *tally;
	List *source_ids; /* whose logs are to be written */
	Writer *parent;	  /* whose statement this is part of, or NULL */

	const RowKey *compared; /* see Target */
	int column_count;
	int *columns;		  /* for each column of a given row, the table's, counted from 0 */
	bool has_table_order; /* the given columns are the table's first ones */
	ExprState **defaults; /* for each column of the table; NULL if it is given or has none */
	bool has_defaults;
	TupleDesc desc;
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;

	bool has_begun[CMD_DELETE + 1];
	TransitionCaptureState *transitions[CMD_DELETE + 1];

	/* Changes pass through these in turn.  Each is NULL if the table has no need of it. */
	Pairing *pairing;
	Reorder *reorder;
	List *cascades;
	List *references; /* the checks of foreign keys that are put off */

	TupleTableSlot *group[GROUP_ROWS];
	int group_rows;
	Size group_bytes;
	bool has_flushed;
	int insert_options; /* for table_multi_insert(), chosen at the first flush */
};

extern bool writer_trigger_fires(const Trigger *trigger);
extern void writer_begin_command(Writer *writer, CmdType command);
extern void writer_refuse_concurrent_change(const Writer *writer);
extern void writer_set_given_columns(const Writer *writer, TupleTableSlot *stored,
									 TupleTableSlot *row);
extern void writer_fetch_old_row(Writer *writer, ItemPointer tid);
extern void writer_store_update(Writer *writer, ItemPointer tid, UniqueChecker *deferring);
extern void writer_move_out(Writer *writer, ItemPointer tid);
extern void writer_move_in(Writer *writer, ItemPointer tid);

#endif
