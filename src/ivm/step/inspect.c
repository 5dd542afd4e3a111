/*
 * What a query's result depends on besides the rows of its tables.
 *
 * What can change unseen, such as the time, rules out working from deltas, and so does any kind of
 * expression that is not listed here.  For what changes only by DDL, see depend/fingerprint.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "capture/member.h"
#include "catalog/definition.h"
#include "ivm/depend/routine.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/walk.h"

typedef struct Instability
{
	bool allows_clock;
	char *why;
	List *callers; /* the functions whose bodies the search is in */
} Instability;

static bool find_instability(Node *node, Instability *search);

/*
 * Built-in functions that are stable only because of settings that a flow pins, or of names in
 * the fingerprint.  One that ends in an underscore is a prefix.
 */
static const char *const pinned_functions[] = {
	"anytextcat",
	"array_in",
	"array_out",
	"array_to_json",
	"array_to_string",
	"cash_in",
	"cash_out",
	"concat",
	"concat_ws",
	"convert",
	"convert_from",
	"convert_to",
	"date",
	"date_",
	"domain_in",
	"enum_in",
	"enum_out",
	"extract",
	"format",
	"generate_series",
	"in_range",
	"interval_",
	"json_",
	"jsonb_",
	"make_timestamptz",
	"money",
	"multirange_in",
	"multirange_out",
	"numeric",
	"overlaps",
	"phraseto_tsquery",
	"plainto_tsquery",
	"quote_literal",
	"quote_nullable",
	"range_in",
	"range_out",
	"record_in",
	"record_out",
	"row_to_json",
	"textanycat",
	"time",
	"time_in",
	"timestamp",
	"timestamp_",
	"timestamptz",
	"timestamptz_",
	"to_char",
	"to_date",
	"to_json",
	"to_jsonb",
	"to_number",
	"to_timestamp",
	"to_tsquery",
	"to_tsvector",
	"websearch_to_tsquery",
	"xml_in",
};

static bool
is_pinned(Oid function)
{
	const char *name = get_func_name(function);

	if (function >= FirstGenbkiObjectId || func_volatile(function) != PROVOLATILE_STABLE)
		return false;
	for (size_t i = 0; i < lengthof(pinned_functions); i++)
	{
		size_t length = strlen(pinned_functions[i]);

		if (strncmp(name, pinned_functions[i], length) == 0 &&
			(name[length] == '\0' || name[length - 1] == '_'))
			return true;
	}
	return false;
}

static bool
is_clock(Oid function)
{
	return function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
		   function == F_STATEMENT_TIMESTAMP;
}

/*
 * Could a function be marked IMMUTABLE, to judge by its body?  Only a body in standard SQL tells,
 * since that is stored as it was parsed.  Nothing in it may depend on a setting, even a pinned one.
 */
static bool
has_immutable_body(Oid function, const Instability *search)
{
	Instability inner = {.callers = lappend_oid(list_copy(search->callers), function)};
	const Body *body;

	if (list_member_oid(search->callers, function))
		return false;
	body = routine_body(function);
	return body != NULL && body->tree != NULL && routine_find_lookup(function) == NULL &&
		   !find_instability(body->tree, &inner);
}

static bool
is_unstable_function(Oid function, void *arg)
{
	Instability *search = arg;
	const char *lookup;

	foreach_oid(part, routine_parts(function))
	{
		if (is_unstable_function(part, search))
			return true;
	}
	if ((is_pinned(function) && search->callers == NIL) ||
		(search->allows_clock && is_clock(function)))
		return false;
	if (func_volatile(function) != PROVOLATILE_IMMUTABLE && !has_immutable_body(function, search))
		search->why = psprintf("%s() is not immutable", get_func_name(function));
	else if ((lookup = routine_find_lookup(function)) != NULL)
		search->why = psprintf("%s() %s", get_func_name(function), lookup);
	return search->why != NULL;
}

/* The types that a value of this one is made of. */
static List *
component_types(Oid type)
{
	List *types = NIL;
	TupleDesc desc;

	if (OidIsValid(get_element_type(type)))
		return list_make1_oid(get_element_type(type));
	if (type_is_multirange(type))
		return list_make1_oid(get_multirange_range(type));
	if (type_is_range(type))
		return list_make1_oid(get_range_subtype(type));
	if (get_typtype(type) != TYPTYPE_COMPOSITE)
		return NIL;
	desc = lookup_rowtype_tupdesc_copy(type, -1);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			types = lappend_oid(types, TupleDescAttr(desc, i)->atttypid);
	}
	return types;
}

/* Is a value of the type stored with the OID of an object, as an enum's or a regclass is? */
bool
inspect_holds_object_ids(Oid type)
{
	check_stack_depth();
	type = getBaseType(type);
	foreach_oid(component, component_types(type))
	{
		if (inspect_holds_object_ids(component))
			return true;
	}
	if (type == INT4OID || type == OIDOID)
		return false;
	return type_is_enum(type) || IsBinaryCoercible(type, OIDOID);
}

/* Is reading the type from text, or else writing it as text or JSON, unstable?  regclass is. */
static bool
has_unstable_text(Oid type, bool is_input, Instability *search)
{
	Form_pg_type form;
	Oid to_json;

	check_stack_depth();
	type = getBaseType(type);
	foreach_oid(component, component_types(type))
	{
		if (has_unstable_text(component, is_input, search))
			return true;
	}
	form = (Form_pg_type) GETSTRUCT(SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type)));
	if (is_input)
		return is_unstable_function(form->typinput, search);
	if (type >= FirstNormalObjectId &&
		find_coercion_pathway(JSONOID, type, COERCION_EXPLICIT, &to_json) == COERCION_PATH_FUNC &&
		is_unstable_function(to_json, search))
		return true;
	return is_unstable_function(form->typoutput, search);
}

static bool
is_written_unstably(Node *value, Instability *search)
{
	if (value == NULL)
		return false;
	if (IsA(value, List) || IsA(value, TargetEntry) || IsA(value, RowExpr) || IsA(value, ArrayExpr))
		return expression_tree_walker(value, is_written_unstably, search);
	return has_unstable_text(exprType(value), false, search);
}

/* May the function call the input or output function of whatever type it is given? */
static bool
converts_any_type(Oid function, void *arg)
{
	return is_pinned(function) ||
		   (function < FirstGenbkiObjectId && strstr(get_func_name(function), "json") != NULL);
}

/* Does the node read or write a value as text or JSON by a function that is unstable? */
static bool
converts_unstably(Node *node, Instability *search)
{
	List *inputs = NIL;
	Node *outputs = NULL;

	if (IsA(node, RangeTblFunction))
		inputs = ((RangeTblFunction *) node)->funccoltypes;
	else if (IsA(node, TableFunc))
		inputs = ((TableFunc *) node)->coltypes;
#if PG_VERSION_NUM >= 160000
	else if (IsA(node, JsonConstructorExpr))
		outputs = (Node *) ((JsonConstructorExpr *) node)->args;
#endif
#if PG_VERSION_NUM >= 170000
	else if (IsA(node, JsonExpr))
		inputs = list_make1_oid(exprType(node));
#endif
	else if (check_functions_in_node(node, converts_any_type, NULL))
	{
		inputs = list_make1_oid(exprType(node));
		if (IsA(node, CoerceViaIO))
			outputs = (Node *) ((CoerceViaIO *) node)->arg;
		else if (IsA(node, FuncExpr))
			outputs = (Node *) ((FuncExpr *) node)->args;
		else if (IsA(node, OpExpr))
			outputs = (Node *) ((OpExpr *) node)->args;
		else if (IsA(node, Aggref))
			outputs = (Node *) ((Aggref *) node)->args;
		else if (IsA(node, WindowFunc))
			outputs = (Node *) ((WindowFunc *) node)->args;
	}
	foreach_oid(type, inputs)
	{
		if (has_unstable_text(type, true, search))
			return true;
	}
	return is_written_unstably(outputs, search);
}

/* Return a call's arguments with their defaults filled in, or NIL if it uses no default. */
static List *
default_arguments(const FuncExpr *call)
{
	HeapTuple tuple;

	if (call->funcid < FirstNormalObjectId ||
		get_func_nargs(call->funcid) <= list_length(call->args))
		return NIL;
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(call->funcid));
	return expand_function_arguments(call->args, false, call->funcresulttype, tuple);
}

/* Does the node's value follow from the nodes below it and from the functions that it calls? */
static bool
is_known_node(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_Aggref:
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CaseWhen:
		case T_CoalesceExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_CommonTableExpr:
		case T_Const:
		case T_ConvertRowtypeExpr:
		case T_CTECycleClause:
		case T_CTESearchClause:
		case T_DistinctExpr:
		case T_FieldSelect:
		case T_FromExpr:
		case T_FuncExpr:
		case T_GroupingFunc:
		case T_JoinExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_Param:
		case T_RangeTblFunction:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_ScalarArrayOpExpr:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_SQLValueFunction:
		case T_SubLink:
		case T_SubscriptingRef:
		case T_TableFunc:
		case T_TargetEntry:
		case T_Var:
		case T_WindowClause:
		case T_WindowFunc:
#if PG_VERSION_NUM >= 160000
		case T_JsonConstructorExpr:
		case T_JsonIsPredicate:
		case T_JsonValueExpr:
#endif
#if PG_VERSION_NUM >= 170000
		case T_JsonBehavior:
		case T_JsonExpr:
#endif
			return true;
		default:
			return false;
	}
}

/* Is it a cast of constant text to a date or time, as in 'today'::text::date? */
static bool
may_read_the_clock(const CoerceViaIO *cast)
{
	return TypeCategory(cast->resulttype) == TYPCATEGORY_DATETIME &&
		   !contain_var_clause((Node *) cast->arg);
}

/* Walk a tree until a node is found whose value may change unseen, and set search->why for it. */
static bool
find_instability(Node *node, Instability *search)
{
	List *arguments;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_instability, search, 0);
	if (IsA(node, SQLValueFunction) &&
		!(search->allows_clock && TypeCategory(exprType(node)) == TYPCATEGORY_DATETIME))
		search->why = psprintf("%s is not immutable", deparse_expression(node, NIL, false, false));
	else if (IsA(node, CoerceViaIO) && may_read_the_clock((CoerceViaIO *) node) &&
			 !search->allows_clock)
		search->why = "a cast of constant text to a date or time may read the clock";
	else if (IsA(node, XmlExpr))
		search->why = "XML expressions depend on settings";
	else if (IsA(node, TableSampleClause))
		search->why = "it uses TABLESAMPLE";
	else if (!is_known_node(node))
		search->why = "it has an expression that dlt does not know";
	if (search->why != NULL || check_functions_in_node(node, is_unstable_function, search) ||
		converts_unstably(node, search))
		return true;
	if (IsA(node, FuncExpr) && (arguments = default_arguments((FuncExpr *) node)) != NIL)
		return find_instability((Node *) arguments, search);
	return expression_tree_walker(node, find_instability, search);
}

/* Why an expression or query may give other results for the same rows; NULL if it cannot. */
char *
inspect_why_unstable(Node *node)
{
	Instability search = {0};

	(void) find_instability(node, &search);
	return search.why;
}

/* Is the expression unstable, but only because it reads the time of the refresh? */
bool
inspect_follows_clock(Node *node)
{
	return inspect_why_unstable(node) != NULL &&
		   !find_instability(node, &(Instability){.allows_clock = true});
}

/* Why a log cannot tell how what a query reads of a table has changed; NULL if it can. */
char *
inspect_why_no_log(Query *level, int rtindex, Oid owner)
{
	RangeTblEntry *rte = rt_fetch(rtindex, level->rtable);
	const char *name = relation_name(rte->relid);
	char *why = member_why_no_log(rte->relid);

	if (why != NULL)
		return why;
	if (check_enable_rls(rte->relid, owner, true) == RLS_ENABLED)
		return psprintf("%s has row-level security", name);
	if (bms_is_member(SYSTEM_COLUMN, query_columns_read(level, rtindex)))
		return psprintf("a system column of %s is read", name);
	return NULL;
}

static Oid
type_namespace(Oid type)
{
	HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));

	return ((Form_pg_type) GETSTRUCT(tuple))->typnamespace;
}

static bool
is_out_of_reach(Oid function, void *owner)
{
	return namespace_aclcheck(get_func_namespace(function), *(Oid *) owner, ACL_USAGE) !=
		   ACLCHECK_OK;
}

static bool
names_what_is_out_of_reach(Node *node, Oid *owner)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, names_what_is_out_of_reach, owner, 0);
	if ((IsA(node, Const) || IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO)) &&
		namespace_aclcheck(type_namespace(exprType(node)), *owner, ACL_USAGE) != ACLCHECK_OK)
		return true;
	return check_functions_in_node(node, is_out_of_reach, owner) ||
		   expression_tree_walker(node, names_what_is_out_of_reach, owner);
}

/* Could the owner read this directly, and get just what the role that the view acts as gets? */
static bool
reads_alike(const RangeTblEntry *rte, Oid owner, Oid acting_role)
{
	AclMode needed = rte->relkind == RELKIND_VIEW || member_why_no_log(rte->relid) ?
						 ACL_SELECT :
						 ACL_SELECT | ACL_TRIGGER;

	return pg_class_aclmask(rte->relid, owner, needed, ACLMASK_ALL) == needed &&
		   namespace_aclcheck(get_rel_namespace(rte->relid), owner, ACL_USAGE) == ACLCHECK_OK &&
		   pg_class_aclcheck(rte->relid, acting_role, ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(rte->relid, owner, true) != RLS_ENABLED &&
		   check_enable_rls(rte->relid, acting_role, true) != RLS_ENABLED;
}

/*
 * Return why a plain view cannot be inlined, or NULL if it can.  Inlining reads the view's tables
 * with the rights of the dataset's owner, which must give the same rows.
 */
char *
inspect_why_not_inlined(Oid view, Oid owner)
{
	Relation relation = relation_open(view, AccessShareLock);
	Oid acting_role = RelationHasSecurityInvoker(relation) ? owner : relation->rd_rel->relowner;
	Query *query = view_query(view);
	bool is_alike = !names_what_is_out_of_reach((Node *) query, &owner);

	relation_close(relation, NoLock);
	foreach_node(Query, level, query_levels(query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
			is_alike &= rte->rtekind != RTE_RELATION || reads_alike(rte, owner, acting_role);
	}
	return is_alike ?
			   NULL :
			   psprintf("the owner cannot capture the tables under view %s", relation_name(view));
}
