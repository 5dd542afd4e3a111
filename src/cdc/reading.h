/*
 * How the options of apply_changes bear on the deletes, truncates and order of its streams.
 */
#ifndef DLT_READING_H
#define DLT_READING_H

#include "cdc/mirror.h"
#include "cdc/options.h"

typedef struct ReadingRules
{
	bool follows_deletes; /* rows that go take their keys with them */
	bool tests_deletes;	  /* apply_as_deletes has a say in what becomes of a deleted row */
	bool follows_truncates;
	List *parts; /* a SequencePart for each part of the sequence */
} ReadingRules;

extern ReadingRules reading_rules(const Flow *flow, const Query *query, EventTerms terms);
extern List *reading_leave_out_added(Query *query, List *column_list, List *except_column_list);
extern List *reading_added_columns(const Flow *flow);
extern bool reading_tells_origin(List *flows, const char *name);
extern bool reading_is_plain_mirror(const Flow *flow);

#endif
