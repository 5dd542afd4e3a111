/*
 * The clauses that the compiler knows.
 *
 * A level is checked against this list before any of it is taken apart, and is recomputed if it
 * has anything else.  Recomputing runs the stored query tree as it is, so it is right for any SQL.
 * The list of expression nodes is in step/inspect.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_cast.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ivm/compile/known.h"
#include "util/compat.h"
#include "util/walk.h"

#define UNKNOWN_CLAUSE "it has a clause that dlt does not know"

/* Is each field of the query either unset, or one that the compiler reads or may ignore? */
static bool
has_only_known_fields(const Query *query)
{
	Query rest = *query;
	Query blank = {.type = T_Query, .commandType = CMD_SELECT};

	/* These have no bearing on the rows, or follow from the clauses. */
	rest.querySource = blank.querySource;
	rest.canSetTag = rest.hasAggs = rest.hasWindowFuncs = rest.hasTargetSRFs = false;
	rest.hasSubLinks = rest.hasDistinctOn = rest.hasRecursive = rest.hasRowSecurity = false;
	rest.constraintDeps = NIL;
	rest.stmt_location = rest.stmt_len = 0;
#if PG_VERSION_NUM >= 160000
	rest.rteperminfos = NIL;
#endif
#if PG_VERSION_NUM >= 180000
	rest.hasGroupRTE = false;
#endif

	rest.cteList = rest.rtable = rest.targetList = NIL;
	rest.jointree = NULL;
	rest.groupClause = rest.groupingSets = NIL;
	rest.groupDistinct = false;
	rest.havingQual = rest.setOperations = NULL;
	rest.windowClause = rest.distinctClause = rest.sortClause = NIL;
	rest.limitOffset = rest.limitCount = NULL;
	rest.limitOption = blank.limitOption;
	return equal(&rest, &blank);
}

static bool
is_known_entry(const RangeTblEntry *rte)
{
	switch (rte->rtekind)
	{
		case RTE_RELATION:
			return rte->securityQuals == NIL;
		case RTE_JOIN:
			return rte->jointype == JOIN_INNER || rte->jointype == JOIN_LEFT ||
				   rte->jointype == JOIN_RIGHT || rte->jointype == JOIN_FULL;
		case RTE_SUBQUERY:
		case RTE_FUNCTION:
		case RTE_TABLEFUNC:
		case RTE_VALUES:
		case RTE_CTE:
		case RTE_RESULT:
#if PG_VERSION_NUM >= 180000
		case RTE_GROUP:
#endif
			return true;
		default:
			return false;
	}
}

static const char *
why_unknown_clause(const Query *query)
{
	if (query->rowMarks != NIL)
		return "it locks rows";
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (!is_known_entry(rte))
			return UNKNOWN_CLAUSE;
	}
	return has_only_known_fields(query) ? NULL : UNKNOWN_CLAUSE;
}

/* The entry of pg_cast for converting the value to the type; or NULL. */
static Form_pg_cast
find_cast(Node *value, Oid type)
{
	HeapTuple tuple =
		SearchSysCacheCopy2(CASTSOURCETARGET, ObjectIdGetDatum(getBaseType(exprType(value))),
							ObjectIdGetDatum(getBaseType(type)));

	return tuple != NULL ? (Form_pg_cast) GETSTRUCT(tuple) : NULL;
}

/*
 * A stored query keeps the conversion that it was defined with, whereas a step's SQL is parsed
 * anew.  Has CREATE CAST or DROP CAST made the two differ?
 */
static bool
is_outdated_cast(Node *node)
{
	FuncExpr *call = (FuncExpr *) node;
	Form_pg_cast cast;

	if (IsA(node, CoerceViaIO))
	{
		cast = find_cast((Node *) ((CoerceViaIO *) node)->arg, exprType(node));
		return cast != NULL && cast->castmethod != COERCION_METHOD_INOUT;
	}
	if (!IsA(node, FuncExpr) || call->funcid < FirstNormalObjectId ||
		(call->funcformat != COERCE_EXPLICIT_CAST && call->funcformat != COERCE_IMPLICIT_CAST))
		return false;
	cast = find_cast(linitial(call->args), call->funcresulttype);
	return cast == NULL || cast->castfunc != call->funcid;
}

/* A subquery that stands on its own is checked when it is compiled, and recomputed by itself. */
static bool
find_unknown(Node *node, const char **why)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_refers_outward((Query *) node, false) &&
			   (*why = known_why_not((Query *) node)) != NULL;
	if (is_outdated_cast(node))
		*why = "a cast that it uses has been created or dropped since it was defined";
	return *why != NULL || expression_tree_walker(node, find_unknown, why);
}

/* Why the level, with its correlated subqueries, cannot be compiled; or NULL. */
const char *
known_why_not(Query *query)
{
	const char *why = why_unknown_clause(query);

	if (why == NULL)
		(void) query_tree_walker(query, find_unknown, &why, QTW_IGNORE_JOINALIASES);
	return why;
}
