/*
 * Compiling aggregates to accumulators.
 */
#ifndef DLT_ACCUMULATOR_H
#define DLT_ACCUMULATOR_H

#include "ivm/compile/join.h"

typedef enum AggregateRule
{
	RULE_COUNT,
	RULE_SUM,
	RULE_AVERAGE,
	RULE_VARIANCE,
	RULE_BOOLEAN,
	RULE_EXTREME,
	RULE_OPAQUE /* the server computes it from the group's rows */
} AggregateRule;

/* An aggregate step.  Its keys and then its accumulators each have a position. */
typedef struct Groups
{
	Rows *rows;
	List *keys;
	List *values;  /* for each position, an expression over the step's columns */
	List *results; /* for each call, an expression whose Vars are numbered by position */
} Groups;

extern bool key_has_one_image(Node *key);
extern AggregateRule aggregate_rule(const Aggref *call);
extern Node *aggregate_argument(const Aggref *call);
extern bool aggregate_sums_floats(const Aggref *call);
extern Node *float_result(const Aggref *call, Node *count, Node *sum, Node *squares);

extern Node *accumulators_of_call(const Aggref *call, List **accumulators, List **inputs);
extern Groups *groups_compile(const InnerJoin *from, List *keys, List *calls);
extern Groups *groups_coarsen(Level *level, const Groups *finer, List *keys, List *more_calls);
extern Node *groups_key_column(const Groups *groups, Node *key);
extern Rows *groups_project(Level *level, const Groups *groups, List *keys, List *results,
							List *columns);
extern Rows *accumulators_compile(const InnerJoin *from, List *keys, List *calls, List *columns);
extern Oid aggregate_for_type(const char *name, Oid type);
extern Aggref *make_aggregate(Oid function, Node *argument);

#endif
