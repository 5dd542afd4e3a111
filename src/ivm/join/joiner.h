/*
 * What the join terms of one step's delta share: open tables, and rows in memory.
 */
#ifndef DLT_JOINER_H
#define DLT_JOINER_H

#include "port/atomics.h"
#include "utils/relcache.h"

#include "ivm/delta/pass.h"
#include "ivm/delta/rowset.h"

/* Costs are in units of one descent of a B-tree, which takes about a microsecond. */
#define COST_DESCENT 1.0
#define COST_FETCH 0.3	  /* of a row through an index */
#define COST_SCAN_ROW 0.1 /* of a row in a scan of a whole table, or a lookup in memory */
#define COST_QUERY 50.0	  /* of starting a query */

typedef struct Joiner
{
	Pass *pass;
	const Step *step;
	MemoryContext context;
	MemoryContext outer_context;
	Snapshot snapshot; /* NULL until a table is scanned */
	List *tables;	   /* of StepTable */
	List *changes;	   /* of StepRows */
	List *loads;	   /* of StepRows */
	List *hashes;	   /* see hash.c */

	/* While a chain has parallel workers: the rows that all have fetched, by step.  Else NULL. */
	pg_atomic_uint64 *shared_fetches;
} Joiner;

/* The table of a TABLE step or of a step with state. */
typedef struct StepTable
{
	const Step *step;
	Relation table; /* NULL if only a query can read it */
	List *indexes;	/* that can be scanned */
	List *quals;	/* the step's, ready for the executor */
} StepTable;

/* Takes a row that a lookup has found, and returns whether more are wanted. */
typedef bool (*RowVisitor)(const Datum *values, const bool *nulls, void *arg);

/* Are the step's rows those of one table, be it a source or state? */
static inline bool
step_is_stored(const Step *step)
{
	return step->kind == STEP_TABLE || step->state != NULL;
}

extern Joiner *joiner_begin(Pass *pass, const Step *step);
extern const StepTable *joiner_table(Joiner *joiner, const Step *step);
extern Snapshot joiner_snapshot(Joiner *joiner);
extern const RowSet *joiner_changes(Joiner *joiner, const Step *step);
extern const RowSet *joiner_load(Joiner *joiner, const Step *step);
extern void joiner_end(Joiner *joiner);

#endif
