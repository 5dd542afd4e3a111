/*
 * Giving a dataset's table the columns and constraints of its definition.
 */
#ifndef DLT_RESHAPE_H
#define DLT_RESHAPE_H

#include "catalog/dataset.h"
#include "define/declared.h"

typedef struct Reshape
{
	Dataset *dataset;
	Declared *old;
	Declared *new;
	List *wanted;	/* of Column */
	List *added;	/* of Column */
	List *widened;	/* of Column */
	List *retyped;	/* of Column, in any other way */
	List *dropped;	/* names */
	bool drops_key; /* the primary key that apply_changes made */
	bool allows_loss;
} Reshape;

extern Reshape *reshape_plan(Dataset *dataset, Declared *declared, List *wanted);
extern Reshape *reshape_with_period(const Reshape *reshape, List *period);
extern char *reshape_describe_loss(const Reshape *reshape);
extern bool reshape_is_needed(const Reshape *reshape);
extern char *reshape_describe_reader(Oid view);
extern int reshape_errreader(Oid view);
extern void reshape_check_readers(const Reshape *reshape);
extern void reshape_apply(Reshape *reshape);
extern void reshape_drop_null_key(const Dataset *dataset);
extern void reshape_set_key(const Dataset *dataset);
extern void reshape_replace_table(Reshape *reshape, CreateStmt *statement, const char *comment);
extern void reshape_create_if_wide(Reshape *reshape, const char *comment);
extern void reshape_empty(Dataset *dataset);

#endif
