/*
 * Updating one accumulator of one group.
 */
#ifndef DLT_CELL_H
#define DLT_CELL_H

#include "fmgr.h"

#include "ivm/step/decimal.h"
#include "ivm/step/step.h"

/* A new cell is all zeros. */
typedef struct Cell
{
	Decimal small; /* a count, or as much of a sum as fits */
	Datum value;   /* the rest of a sum, a tally of scales, or the best value that was added */
	Datum removed; /* the best value that was removed */
	bool has_value;
	bool has_removed;
} Cell;

typedef struct CellRule CellRule;

/* Adds a value that is not null.  Returns false if it cannot be taken out exactly. */
typedef bool (*CellAdder)(const CellRule *rule, Cell *cell, Datum value, int64 weight);

struct CellRule
{
	const Accumulator *accumulator;
	int input;		 /* the column that it reads, or -1 */
	CellAdder add;	 /* for a value of that column; NULL if it only counts */
	CellAdder merge; /* for a value of the accumulator itself */
	int16 length;
	bool is_by_value;
	FmgrInfo comparison;   /* for an extreme */
	MemoryContext context; /* where the cells' values live */
};

extern void cell_rule_init(CellRule *rule, const Accumulator *accumulator, TupleDesc input,
						   MemoryContext context);
extern bool cell_total(const CellRule *rule, const Cell *cell, Datum *total);
extern bool cell_update_extreme(const CellRule *rule, const Cell *cell, Datum *extreme,
								bool *is_null);
extern Datum cell_copy(Datum value, bool is_by_value, int length, MemoryContext context);

#endif
