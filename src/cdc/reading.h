/*
 * How the options of apply_changes bear on the deletes, truncates and order of its streams.
 */
#ifndef DLT_READING_H
#define DLT_READING_H

#include "cdc/mirror.h"
#include "cdc/options.h"
#include "source/message/stream.h"

/* How a flow of apply_changes reads CHANGES. */
typedef struct ReadingRules
{
	bool follows_deletes; /* a row that leaves the source deletes its key */
	bool tests_deletes;	  /* apply_as_deletes has a say in what becomes of a deleted row */
	bool follows_truncates;
	List *parts; /* a SequencePart for each part of the sequence */
} ReadingRules;

/* How a flow of apply_changes reads its streams of Kafka messages. */
typedef struct MessageRules
{
	bool follows_deletes;
	bool tests_deletes;
	bool follows_truncates;
	MessageOrder order; /* which of the messages' own orders the sequence is, if any */
} MessageRules;

extern ReadingRules reading_rules(const Flow *flow, const Query *query, EventExpressions exprs);
extern MessageRules reading_message_rules(const Flow *flow, List *messages, TupleDesc result,
										  EventExpressions exprs);
extern void reading_refuse_unknown_keys(const Flow *flow, List *messages, TupleDesc result,
										MessageRules rules, List *keys, const char *target);
extern void reading_refuse_narrow_tables(List *messages, MessageRules rules, const char *target);
extern List *reading_leave_out_added(Query *query, List *column_list, List *except_column_list,
									 List *spared);
extern List *reading_added_columns(const Flow *flow);
extern bool reading_is_origin_column(List *flows, const char *name);
extern bool reading_is_plain_mirror(const Flow *flow);

#endif
