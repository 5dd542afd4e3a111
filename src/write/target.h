/*
 * A table as flows see it: some of its columns, and a key to find rows by.
 */
#ifndef DLT_TARGET_H
#define DLT_TARGET_H

#include "utils/relcache.h"

#include "util/row.h"

typedef struct Target
{
	Oid relid;
	List *columns;	  /* their numbers in the table */
	TupleDesc desc;	  /* a row of those columns */
	RowKey *key;	  /* it need not be unique, and may have no columns */
	List *order;	  /* if the rows of a key are read in order, the positions that give it */
	RowKey *compared; /* columns that must be stored as given, to be compared later; or NULL */
	bool is_state;	  /* our own table, so a key of short values may have a plain index */
} Target;

extern Target *target_create(Oid relid, List *names, List *key, RowMatch match);
extern Target *target_of_all_columns(Oid relid);
extern void target_ensure_index(const Target *target);
extern void target_drop_other_indexes(Oid relid, const Target *target);
extern bool target_updates_are_safe(const Target *target);
extern int target_key_position(const Target *target, AttrNumber number);
extern Relation target_open_index(const Target *target, Relation table);

#endif
