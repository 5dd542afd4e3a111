/*
 * A chain's plan as nodes, which the server can write out and read back.
 *
 * Each struct becomes a list that begins with a list of its integers.  An operand is named by its
 * number in the view's plan.  One that was made just for the chain is never looked up, so only its
 * columns matter.
 */
#include "postgres.h"

#include "ivm/parallel/nodes.h"
#include "util/compat.h"

static List *
set_to_node(const Bitmapset *set)
{
	List *members = NIL;

	for (int i = -1; (i = bms_next_member(set, i)) >= 0;)
		members = lappend_int(members, i);
	return members;
}

static Bitmapset *
set_from_node(List *members)
{
	Bitmapset *set = NULL;

	foreach_int(member, members)
		set = bms_add_member(set, member);
	return set;
}

static List *
key_to_node(const ProbeKey *key)
{
	return list_make5(
		list_make2_int(key->strategy, key->is_hashable), list_make2_oid(key->opno, key->collation),
		list_make3(key->value, key->given, key->qual), set_to_node(key->needs), key->guards);
}

static ProbeKey *
key_from_node(List *node)
{
	ProbeKey *key = palloc(sizeof(ProbeKey));
	List *integers = linitial(node);
	List *oids = lsecond(node);
	List *expressions = lthird(node);

	*key = (ProbeKey){.strategy = linitial_int(integers),
					  .is_hashable = lsecond_int(integers),
					  .opno = linitial_oid(oids),
					  .collation = lsecond_oid(oids),
					  .value = linitial(expressions),
					  .given = lsecond(expressions),
					  .qual = lthird(expressions),
					  .needs = set_from_node(lfourth(node)),
					  .guards = llast(node)};
	return key;
}

static List *
hop_to_node(const Hop *hop)
{
	List *keys = NIL;

	foreach_ptr(ProbeKey, key, hop->keys)
		keys = lappend(keys, key_to_node(key));
	return list_make4(list_make4_int(hop->mode, hop->operand, hop->column, hop->reads_old_rows),
					  set_to_node(hop->joined), keys, hop->quals);
}

static Hop *
hop_from_node(List *node)
{
	Hop *hop = palloc(sizeof(Hop));
	List *integers = linitial(node);

	*hop = (Hop){.mode = (HopMode) linitial_int(integers),
				 .operand = lsecond_int(integers),
				 .column = lthird_int(integers),
				 .reads_old_rows = lfourth_int(integers),
				 .joined = set_from_node(lsecond(node)),
				 .quals = lfourth(node)};
	foreach_ptr(List, key, (List *) lthird(node))
		hop->keys = lappend(hop->keys, key_from_node(key));
	return hop;
}

List *
chain_plan_to_node(const ChainPlan *plan)
{
	List *operands = NIL;
	List *hops = NIL;

	foreach_ptr(Step, step, plan->join->inputs)
		operands = lappend(operands, step->number >= 0 ? (Node *) makeInteger(step->number) :
														 (Node *) step_vars(step, 0));
	foreach_ptr(Hop, hop, plan->hops)
		hops = lappend(hops, hop_to_node(hop));
	return list_make5(list_make1_int(plan->driver), operands, plan->quals, hops, plan->targets);
}

/* Read a chain's plan back.  The steps are those of the view's plan. */
ChainPlan
chain_plan_from_node(List *node, List *steps)
{
	ChainPlan plan = {.driver = linitial_int((List *) linitial(node)),
					  .quals = lthird(node),
					  .targets = llast(node)};
	List *operands = NIL;

	foreach_ptr(Node, operand, (List *) lsecond(node))
	{
		if (operand != NULL && IsA(operand, Integer))
			operands = lappend(operands, list_nth(steps, intVal(operand)));
		else
			operands = lappend(operands, step_create(STEP_SELECT, NIL, (List *) operand));
	}
	plan.join = graph_create(operands, NIL)->join;
	foreach_ptr(List, hop, (List *) lfourth(node))
		plan.hops = lappend(plan.hops, hop_from_node(hop));
	return plan;
}
