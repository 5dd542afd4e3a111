/*
 * Testing rows against a dataset's expectations.
 */
#ifndef DLT_CHECKER_H
#define DLT_CHECKER_H

#include "executor/tuptable.h"

#include "catalog/dataset.h"
#include "catalog/quarantine.h"
#include "write/writer.h"

typedef enum CheckMode
{
	CHECK_ADD,	   /* add to the counts and to quarantine */
	CHECK_RECOUNT, /* reset both first, and then add to them */
	CHECK_AGAIN,   /* add to quarantine, but not to the counts */
	CHECK_TRY,	   /* leave both alone */
	CHECK_FILTER   /* leave both alone, and raise no error for expect_or_fail */
} CheckMode;

typedef struct Checker Checker;

extern Checker *checker_begin(const Dataset *dataset, const char *flow, TupleDesc row,
							  CheckMode mode, Tally *tally);
extern bool checker_has_expectations(const Checker *checker);
extern void checker_set_delete_columns(Checker *checker, List *names);
extern void checker_hide_columns(Checker *checker, int count);
extern void checker_set_unchanged(Checker *checker, TupleTableSlot *row, List *names);
extern bool checker_passes(Checker *checker, TupleTableSlot *row, int64 weight, bool is_delete);
extern List *checker_quarantine_reasons(const Checker *checker);
extern Quarantined checker_make_entry(Checker *checker, TupleTableSlot *row, bool has_record);
extern void checker_end(Checker *checker);

extern void expectations_restart(const Dataset *dataset);

#endif
