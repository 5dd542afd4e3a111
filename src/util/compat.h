/*
 * Differences between server versions, spelled as the newest server spells them.
 */
#ifndef DLT_COMPAT_H
#define DLT_COMPAT_H

#include "access/genam.h"
#include "access/tableam.h"
#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "common/jsonapi.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rangetypes.h"
#include "utils/relcache.h"
#include "utils/tuplesort.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM < 180000
#define pg_noreturn _Noreturn
#endif

#if PG_VERSION_NUM < 150000
#error "dlt needs PostgreSQL 15 or later"
#endif

#if SIZEOF_VOID_P < 8
#error "dlt needs a 64-bit server"
#endif

/* Before 16, table_tuple_update() reports a bool. */
#if PG_VERSION_NUM < 160000
typedef bool TU_UpdateIndexes;
#define TU_None false
#define TU_Summarizing 2
#endif

#if PG_VERSION_NUM < 160000
#define namespace_aclcheck(oid, role, mode) pg_namespace_aclcheck(oid, role, mode)
#define RelationSetNewRelfilenumber RelationSetNewRelfilenode
#define namespace_ownercheck(oid, role) pg_namespace_ownercheck(oid, role)
#define server_aclcheck(oid, role, mode) pg_foreign_server_aclcheck(oid, role, mode)
#define range_serialize(type, lower, upper, empty, context)                                        \
	range_serialize(type, lower, upper, empty)
#define tuplesort_getdatum(state, forward, copy, value, is_null, abbrev)                           \
	tuplesort_getdatum(state, forward, value, is_null, abbrev)
#define flatten_join_alias_vars(root, query, node) flatten_join_alias_vars(query, node)
#define ExecInitRangeTable(estate, rtable, perminfos, unpruned) ExecInitRangeTable(estate, rtable)
#define EvalPlanQualInit(epq, estate, plan, marks, param, relations)                               \
	EvalPlanQualInit(epq, estate, plan, marks, param)
#define ExecInsertIndexTuples(info, slot, estate, update, nodup, conflict, arbiters, summarizing)  \
	ExecInsertIndexTuples(info, slot, estate, update, nodup, conflict, arbiters)
#define ExecBRDeleteTriggers(estate, epq, info, tid, tuple, epqslot, result, failure, merge)       \
	ExecBRDeleteTriggers(estate, epq, info, tid, tuple, epqslot)
#define ExecBRUpdateTriggers(estate, epq, info, tid, tuple, slot, result, failure, merge)          \
	ExecBRUpdateTriggers(estate, epq, info, tid, tuple, slot, failure)
#else
#define namespace_ownercheck(oid, role) object_ownercheck(NamespaceRelationId, oid, role)
#define namespace_aclcheck(oid, role, mode) object_aclcheck(NamespaceRelationId, oid, role, mode)
#define server_aclcheck(oid, role, mode) object_aclcheck(ForeignServerRelationId, oid, role, mode)
#endif

#if PG_VERSION_NUM >= 160000 && PG_VERSION_NUM < 180000
#define ExecInitRangeTable(estate, rtable, perminfos, unpruned)                                    \
	ExecInitRangeTable(estate, rtable, perminfos)
#define ExecBRDeleteTriggers(estate, epq, info, tid, tuple, epqslot, result, failure, merge)       \
	ExecBRDeleteTriggers(estate, epq, info, tid, tuple, epqslot, result, failure)
#define ExecBRUpdateTriggers(estate, epq, info, tid, tuple, slot, result, failure, merge)          \
	ExecBRUpdateTriggers(estate, epq, info, tid, tuple, slot, result, failure)
#endif

#if PG_VERSION_NUM < 170000
#define AT_SetExpression ((AlterTableType) -1)
#define LockHeldByMe(tag, mode, or_stronger) LockHeldByMe(tag, mode)
#define makeJsonLexContextCstringLen(lexer, text, length, encoding, unescapes)                     \
	makeJsonLexContextCstringLen(text, length, encoding, unescapes)
#define foreach_ptr(type, var, list)                                                               \
	for (type *var = NULL, /* NOLINT(bugprone-macro-parentheses) */ *var##__outer = (type *) 1;    \
		 var##__outer; var##__outer = NULL)                                                        \
		for (ForEachState var##__state = {(list), 0};                                              \
			 (var##__state.l != NIL && var##__state.i < var##__state.l->length &&                  \
			  ((var) = (type *) lfirst(&var##__state.l->elements[var##__state.i]), true));         \
			 var##__state.i++)
#define foreach_scalar(type, get, var, list)                                                       \
	for (type var = 0, /* NOLINT(bugprone-macro-parentheses) */ var##__outer = 1; var##__outer;    \
		 var##__outer = 0)                                                                         \
		for (ForEachState var##__state = {(list), 0};                                              \
			 (var##__state.l != NIL && var##__state.i < var##__state.l->length &&                  \
			  ((var) = get(&var##__state.l->elements[var##__state.i]), true));                     \
			 var##__state.i++)
#define foreach_int(var, list) foreach_scalar(int, lfirst_int, var, list)
#define foreach_oid(var, list) foreach_scalar(Oid, lfirst_oid, var, list)
#define foreach_node(type, var, list) foreach_ptr(type, var, list)
#undef foreach_current_index
#define foreach_current_index(var) (var##__state.i)
#endif

#if PG_VERSION_NUM < 180000
#define ATTRIBUTE_GENERATED_VIRTUAL 'v'
#define populate_compact_attribute(desc, index) ((void) 0)
#define build_generation_expression(rel, attnum) build_column_default(rel, attnum)
#define RelationGetPrimaryKeyIndex(relation, deferrable) RelationGetPrimaryKeyIndex(relation)
#define expandRTE(rte, rtindex, levels_up, returning, location, dropped, names, vars)              \
	expandRTE(rte, rtindex, levels_up, location, dropped, names, vars)
#define ReplaceVarsFromTargetList(node, varno, levels_up, rte, targets, result_relation, option,   \
								  new_varno, has_sublinks)                                         \
	ReplaceVarsFromTargetList(node, varno, levels_up, rte, targets, option, new_varno, has_sublinks)
#define flatten_group_exprs(root, query, node) (node)
#define ExecutorRun(desc, direction, count) ExecutorRun(desc, direction, count, true)
#define index_beginscan(heap, index, snapshot, instrument, nkeys, norderbys)                       \
	index_beginscan(heap, index, snapshot, nkeys, norderbys)
#endif

/* Before 16, a stored view begins with two unused entries for the view itself. */
#if PG_VERSION_NUM < 160000
#define VIEW_PLACEHOLDER_ENTRIES 2
#else
#define VIEW_PLACEHOLDER_ENTRIES 0
#endif

/* Make a range table entry that stood for a table into one of another kind. */
static inline void
rte_change_kind(RangeTblEntry *rte, RTEKind kind)
{
	rte->rtekind = kind;
	rte->relid = InvalidOid;
	rte->relkind = 0;
	rte->rellockmode = NoLock;
	rte->inh = false;
#if PG_VERSION_NUM < 160000
	rte->requiredPerms = 0;
#else
	rte->perminfoindex = 0;
#endif
}

/* Make a query's entry read another plain table, with a role's rights, as that of a view does. */
static inline void
rte_redirect(Query *query, RangeTblEntry *rte, Oid relid, Oid role)
{
#if PG_VERSION_NUM < 160000
	rte->checkAsUser = role;
	rte->selectedCols = NULL;
#else
	RTEPermissionInfo *permissions = getRTEPermissionInfo(query->rteperminfos, rte);

	permissions->relid = relid;
	permissions->checkAsUser = role;
	permissions->selectedCols = NULL;
#endif
	rte->relid = relid;
}

/* Take away GROUP BY and HAVING.  From 18 on, the keys have the last entry of the range table. */
static inline void
query_drop_grouping(Query *query)
{
#if PG_VERSION_NUM >= 180000
	if (query->hasGroupRTE)
		query->rtable = list_delete_last(query->rtable);
	query->hasGroupRTE = false;
#endif
	query->hasAggs = query->groupDistinct = false;
	query->groupClause = query->groupingSets = NIL;
	query->havingQual = NULL;
}

/* From 16 on, a Var lists the outer joins that may null it, and equal() compares that. */
static inline void
var_forget_outer_joins(Var *var)
{
#if PG_VERSION_NUM >= 160000
	var->varnullingrels = NULL;
#endif
}

/* From 16 on, JSON_ARRAYAGG and its kind wrap the aggregate that does the work.  Else NULL. */
static inline Node *
json_constructor_aggregate(Node *node, bool *is_cast)
{
#if PG_VERSION_NUM >= 160000
	JsonConstructorExpr *constructor = (JsonConstructorExpr *) node;

	if (IsA(node, JsonConstructorExpr) &&
		(constructor->type == JSCTOR_JSON_ARRAYAGG || constructor->type == JSCTOR_JSON_OBJECTAGG))
	{
		*is_cast = constructor->coercion != NULL;
		return (Node *) constructor->func;
	}
#endif
	*is_cast = false;
	return NULL;
}

/* Give a hand-made executor state a range table of one table, whose columns may be updated. */
static inline void
estate_set_table(EState *estate, RangeTblEntry *rte, Bitmapset *updated_columns)
{
#if PG_VERSION_NUM < 160000
	rte->updatedCols = updated_columns;
	ExecInitRangeTable(estate, list_make1(rte), NIL, NULL);
#else
	List *permissions = NIL;

	addRTEPermissionInfo(&permissions, rte)->updatedCols = updated_columns;
	ExecInitRangeTable(estate, list_make1(rte), permissions, bms_make_singleton(1));
#endif
}

#endif
