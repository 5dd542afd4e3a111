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

extern bool key_has_one_image(Node *key);
extern AggregateRule aggregate_rule(const Aggref *call);
extern Node *aggregate_argument(const Aggref *call);
extern Rows *accumulators_compile(const InnerJoin *from, List *keys, List *calls, List *columns);
extern Oid aggregate_for_type(const char *name, Oid type);
extern Aggref *make_aggregate(Oid function, Node *argument);

#endif
