/*
 * A digest of the objects that a query's result rests on.
 *
 * Whatever changes only by DDL, such as a function's body, goes into the fingerprint, and a view is
 * rebuilt when that changes.  It holds no OIDs, so it survives a dump and restore.
 *
 * It has two parts.  The outline is a text of the views, functions and types that the query names,
 * in the order in which it names them.  Version 0.1.0 stored only that, so it must stay as it is.
 * The details follow every other lead as well.  Many of those come in the order of their OIDs, so
 * the details are a sum of hashes, one for each object.
 *
 * pipeline/plan.c must watch the cache of each catalog that is read in this folder.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "capture/member.h"
#include "catalog/definition.h"
#include "ivm/depend/fingerprint.h"
#include "ivm/depend/routine.h"
#include "ivm/depend/survey.h"
#include "util/compat.h"

void
fingerprint_add_detail(Fingerprint *fingerprint, const char *fact)
{
	fingerprint->details +=
		hash_bytes_extended((const unsigned char *) fact, (int) strlen(fact), 0);
}

static void
add_relation(Survey *survey, Oid relid)
{
	Relation relation;

	if (!survey_is_first_sight(survey, KIND_RELATION, relid))
		return;
	if (!survey_wants_details(survey))
		survey->result->relations = list_concat(survey->result->relations, member_list(relid));
	if (get_rel_relkind(relid) == RELKIND_VIEW)
	{
		Query *query = view_query(relid);

		if (!survey_wants_details(survey))
			survey_note(survey, pg_get_querydef(copyObject(query), false));
		(void) survey_node((Node *) query, survey);
		return;
	}
	relation = relation_open(relid, AccessShareLock);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Node *value;

		if (TupleDescAttr(RelationGetDescr(relation), i)->attgenerated !=
			ATTRIBUTE_GENERATED_VIRTUAL)
			continue;
		value = build_generation_expression(relation, i + 1);
		if (survey_wants_details(survey))
			(void) survey_node(value, survey);
		else
			survey_note(survey,
						deparse_expression(value, deparse_context_for("t", relid), false, false));
	}
	relation_close(relation, NoLock);
}

/*
 * Note a call's collation, unless it is an equality under a deterministic one, which compares
 * bytes.
 */
static void
add_collation_of_call(Survey *survey, Node *node)
{
	Oid collation = exprInputCollation(node);

	if (OidIsValid(collation) && IsA(node, OpExpr) && get_collation_isdeterministic(collation) &&
		op_hashjoinable(((OpExpr *) node)->opno, exprType(linitial(((OpExpr *) node)->args))))
		return;
	survey_collation(survey, collation);
}

static void
add_sort_keys(Survey *survey, const Query *query)
{
	List *orders = list_copy(query->sortClause);
	List *groups = list_concat_copy(query->groupClause, query->distinctClause);

	foreach_node(WindowClause, window, query->windowClause)
	{
		orders = list_concat(orders, window->orderClause);
		groups = list_concat(groups, window->partitionClause);
	}
	foreach_node(SortGroupClause, clause, list_concat_copy(orders, groups))
	{
		Oid collation = exprCollation(get_sortgroupclause_expr(clause, query->targetList));

		if (foreach_current_index(clause) < list_length(orders) ||
			collation != DEFAULT_COLLATION_OID)
			survey_collation(survey, collation);
		(void) survey_node((Node *) clause, survey);
	}
}

/* The node's own details, and not those of the nodes below it. */
static void
add_node_details(Survey *survey, Node *node)
{
	add_collation_of_call(survey, node);
	switch (nodeTag(node))
	{
		case T_SortGroupClause:
			survey_operator(survey, ((SortGroupClause *) node)->eqop);
			survey_operator(survey, ((SortGroupClause *) node)->sortop);
			break;
		case T_SetOperationStmt:
			(void) survey_node((Node *) ((SetOperationStmt *) node)->groupClauses, survey);
			break;
		case T_RowCompareExpr:
			foreach_oid(family, ((RowCompareExpr *) node)->opfamilies)
				survey_family(survey, family);
			foreach_oid(collation, ((RowCompareExpr *) node)->inputcollids)
				survey_collation(survey, collation);
			break;
		case T_RangeTblFunction:
			foreach_oid(type, ((RangeTblFunction *) node)->funccoltypes)
				survey_type(survey, type);
			break;
		case T_TableFunc:
			foreach_oid(type, ((TableFunc *) node)->coltypes)
				survey_type(survey, type);
			break;
		case T_CoerceToDomain:
			survey_domain_checks(survey, exprType(node));
			survey_type(survey, exprType(node));
			break;
		case T_Aggref:
		case T_ArrayCoerceExpr:
		case T_CoerceViaIO:
		case T_ConvertRowtypeExpr:
		case T_FuncExpr:
		case T_OpExpr:
		case T_Param:
		case T_RelabelType:
		case T_RowExpr:
#if PG_VERSION_NUM >= 170000
		case T_JsonExpr:
#endif
			survey_type(survey, exprType(node));
			break;
		default:
			break;
	}
}

static void
add_constant(Survey *survey, const Const *constant)
{
	bool names_object = survey_wants_details(survey) && !constant->constisnull;

	if (names_object && constant->consttype == REGCONFIGOID)
		survey_config(survey, DatumGetObjectId(constant->constvalue));
	else if (names_object && constant->consttype == REGDICTIONARYOID)
		survey_dictionary(survey, DatumGetObjectId(constant->constvalue));
	else
		survey_type(survey, constant->consttype);
}

bool
survey_node(Node *node, Survey *survey)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		if (survey_wants_details(survey))
			add_sort_keys(survey, (Query *) node);
		return query_tree_walker((Query *) node, survey_node, survey,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	}
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			add_relation(survey, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (IsA(node, Const))
		add_constant(survey, (Const *) node);
	else if (IsA(node, Var))
		survey_type(survey, exprType(node));
	else if (survey_wants_details(survey))
		add_node_details(survey, node);
	(void) check_functions_in_node(node, survey_function, survey);
	return expression_tree_walker(node, survey_node, survey);
}

/*
 * Take the fingerprint of some queries, in two passes.  The caller has the flow's settings in
 * force.
 */
Fingerprint *
fingerprint_take(List *queries)
{
	Fingerprint *result = palloc0(sizeof(Fingerprint));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dlt fingerprint", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	StringInfoData outline;
	Survey first = {result, &outline};
	Survey second = {.schemas = schemas_on_path()};
	int known_schemas;

	initStringInfo(&outline);
	(void) survey_node((Node *) queries, &first);

	/*
	 * A function's SET search_path also holds for those that it calls, which may have been seen
	 * before it.  So repeat the pass until it finds no new schema.
	 */
	do
	{
		known_schemas = list_length(second.schemas);
		second = (Survey){result, NULL, second.schemas};
		result->details = 0;
		(void) survey_node((Node *) queries, &second);
	} while (list_length(second.schemas) > known_schemas);
	survey_time_zones(&second);
	foreach_oid(function,
				list_difference_oid(second.seen[KIND_FUNCTION], first.seen[KIND_FUNCTION]))
		result->outline_is_partial |= routine_is_interpreted(function);

	/* The caller's context may be that of a cached plan, which must not keep all that was read. */
	MemoryContextSwitchTo(previous);
	initStringInfo(&result->outline);
	appendStringInfoString(&result->outline, outline.data);
	result->relations = list_copy(result->relations);
	result->types = list_copy(result->types);
	foreach_oid(function, second.seen[KIND_FUNCTION])
		result->may_name_any_type |= function >= FirstNormalObjectId;
	result->functions = list_copy(first.seen[KIND_FUNCTION]);
	MemoryContextDelete(scratch);
	return result;
}
