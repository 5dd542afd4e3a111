/*
 * Taking expressions apart, and making small ones.
 */
#ifndef DLT_EXPR_H
#define DLT_EXPR_H

#include "access/stratnum.h"
#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

/* outward is 0 for a Var of the expression's own query, 1 for the query around that, and so on. */
typedef void (*VarVisitor)(Var *var, int outward, void *arg);

/* A B-tree comparison, as seen from one of its sides. */
typedef struct Comparison
{
	Node *value;
	Node *other;
	int strategy; /* of "value operator other" */
	Oid family;
	Oid value_type; /* as the operator takes them */
	Oid other_type;
} Comparison;

/* Is it "value < other" or "value <= other"? */
static inline bool
comparison_is_less(const Comparison *comparison)
{
	return comparison->strategy == BTLessStrategyNumber ||
		   comparison->strategy == BTLessEqualStrategyNumber;
}

/* Is it "value > other" or "value >= other"? */
static inline bool
comparison_is_greater(const Comparison *comparison)
{
	return comparison->strategy == BTGreaterStrategyNumber ||
		   comparison->strategy == BTGreaterEqualStrategyNumber;
}

extern void expr_visit_vars(Node *node, VarVisitor visitor, void *arg);
extern List *expr_vars(Node *node);
extern int vars_position(List *vars, const Var *var);
extern List *vars_read(List *vars, Node *node);
extern bool expr_reads_only(Node *node, List *vars);
extern Node *expr_bind(Node *node, List *vars);
extern Node *expr_substitute(Node *node, List *values);
extern Node *expr_shifted(Node *node, int offset);
extern Node *expr_plan(Node *node, TupleDesc row);
extern Node *expr_collated_like(Node *column, Node *original);
extern Node *expr_replace(Node *node, List *from, List *to);
extern List *expr_find(Node *node, NodeTag tag);
extern Node *expr_sublink_test(const SubLink *link, List *values);

extern int exprs_position(List *nodes, Node *node);
extern Node *expr_unlabeled(Node *node);
extern List *expr_conjuncts(Node *qual);
extern bool conditions_reject_nulls(List *conditions, List *vars);
extern bool expr_is_comparison(Node *node, int side, Comparison *comparison);
extern Oid comparison_operator(const Comparison *comparison, int strategy);

extern Node *make_null_like(Node *value);
extern List *make_nulls_like(List *values);
extern Node *make_null_test(Node *value, NullTestType test);
extern Node *make_case(Node *condition, Node *value, Node *otherwise);
extern Node *make_collate(Node *value, Oid collation);
extern Node *make_int4(int32 value);
extern Node *make_int8(int64 value);
extern Node *make_call(Oid function, List *arguments);
extern Node *make_cast(Node *value, Oid type);

#endif
