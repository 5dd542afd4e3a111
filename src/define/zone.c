/*
 * Changes of type whose outcome depends on a time zone.
 *
 * A migration casts the source's values in its session's zone, so every stored copy of them must be
 * cast in that one too.  A flow computes in the zone of its definition, which may be another.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "pgtime.h"
#include "utils/lsyscache.h"

#include "define/zone.h"
#include "util/compat.h"
#include "util/walk.h"

/* TIMESTAMPTZOID for a type of instants, TIMESTAMPOID for one of local times; else InvalidOid. */
static Oid
time_kind(Oid type)
{
	Oid element = get_base_element_type(type);

	type = getBaseType(OidIsValid(element) ? element : type);
	if (type == DATEOID)
		return TIMESTAMPOID;
	return type == TIMESTAMPOID || type == TIMESTAMPTZOID ? type : InvalidOid;
}

bool
zone_decides_cast(Oid from, Oid to)
{
	return OidIsValid(time_kind(from)) && OidIsValid(time_kind(to)) &&
		   time_kind(from) != time_kind(to);
}

/* It is the first of the stored settings. */
const char *
zone_of_flow(const Flow *flow)
{
	return strchr(linitial(flow->settings), '=') + 1;
}

/* Are they one zone, or two names for one fixed offset, as UTC and Etc/UTC are? */
bool
zones_agree(const char *a, const char *b)
{
	const pg_tz *first = pg_tzset(a);
	const pg_tz *second = pg_tzset(b);
	long offsets[2];

	return first != NULL && second != NULL &&
		   (first == second ||
			(pg_get_timezone_offset(first, &offsets[0]) &&
			 pg_get_timezone_offset(second, &offsets[1]) && offsets[0] == offsets[1]));
}

/* List the time_kind() of each column that is computed with, rather than passed on as it is. */
static bool
find_operands(Node *node, List **kinds)
{
	if (node == NULL || (IsA(node, TargetEntry) && IsA(((TargetEntry *) node)->expr, Var)))
		return false;
	if (IsA(node, Var) && OidIsValid(time_kind(((Var *) node)->vartype)))
		*kinds = lappend_oid(*kinds, time_kind(((Var *) node)->vartype));
	return expression_tree_walker(node, find_operands, kinds);
}

static List *
operand_kinds(Query *query)
{
	List *kinds = NIL;

	foreach_node(Query, level, query_levels(query))
		(void) find_operands(flatten_group_exprs(NULL, level, (Node *) level->targetList), &kinds);
	return kinds;
}

/* Does a query that was bound again compute with instants where it had local times, or the reverse? */
bool
zone_changes_computation(Query *old, Query *new)
{
	return !equal(operand_kinds(old), operand_kinds(new));
}
