/*
 * Expectations: conditions on a dataset's rows, and their counts.
 */
#ifndef DLT_EXPECTATION_H
#define DLT_EXPECTATION_H

#include "nodes/pg_list.h"

typedef enum ExpectAction
{
	EXPECT_WARN = 'w',
	EXPECT_DROP = 'd',
	EXPECT_QUARANTINE = 'q',
	EXPECT_FAIL = 'f'
} ExpectAction;

/* catalog.sql describes the fields. */
typedef struct Expectation
{
	int32 dataset_id;
	int32 id;
	char *name;
	ExpectAction action;
	char *condition;
	char *definition;
	int64 passed;
	int64 failed;
} Expectation;

extern List *expectation_list(int32 dataset_id);
extern List *expectation_all(void);
extern void expectation_save(const Expectation *expectation);
extern void expectation_delete(const Expectation *expectation);

#endif
