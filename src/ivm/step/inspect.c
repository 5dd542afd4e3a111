/*
 * What a query's result depends on besides the rows of its tables.
 *
 * What can change unseen, such as the time, rules out working from deltas.  What changes only by
 * DDL, such as a function's body, goes into a fingerprint, and a view is rebuilt when that
 * changes.  The fingerprint holds no OIDs, so it survives a dump and restore.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "capture/member.h"
#include "catalog/definition.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/walk.h"

typedef struct Instability
{
	bool allows_clock;
	char *why;
} Instability;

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

/* The functions that do the work of an aggregate that is not built in. */
static List *
aggregate_parts(Oid function)
{
	Form_pg_aggregate form;

	if (function < FirstNormalObjectId || get_func_prokind(function) != PROKIND_AGGREGATE)
		return NIL;
	form = (Form_pg_aggregate) GETSTRUCT(SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function)));
	return OidIsValid(form->aggfinalfn) ? list_make2_oid(form->aggtransfn, form->aggfinalfn) :
										  list_make1_oid(form->aggtransfn);
}

static bool
is_unstable_function(Oid function, void *arg)
{
	Instability *search = arg;

	foreach_oid(part, aggregate_parts(function))
	{
		if (is_unstable_function(part, search))
			return true;
	}
	if (func_volatile(function) == PROVOLATILE_IMMUTABLE || is_pinned(function) ||
		(search->allows_clock && is_clock(function)))
		return false;
	search->why = psprintf("%s() is not immutable", get_func_name(function));
	return true;
}

/* As in 'today'::text::date. */
static bool
may_read_the_clock(const CoerceViaIO *cast)
{
	return TypeCategory(cast->resulttype) == TYPCATEGORY_DATETIME &&
		   !contain_var_clause((Node *) cast->arg);
}

static bool
find_instability(Node *node, Instability *search)
{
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
	return search->why != NULL || check_functions_in_node(node, is_unstable_function, search) ||
		   expression_tree_walker(node, find_instability, search);
}

/* Why an expression or query may give other results for the same rows; NULL if it cannot. */
char *
inspect_why_unstable(Node *node)
{
	Instability search = {0};

	(void) find_instability(node, &search);
	return search.why;
}

/* Is the time of the refresh the one reason? */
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
	if (!rte->inh && list_length(member_list(rte->relid)) > 1)
		return psprintf("%s is read with ONLY", name);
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

/* Inlining a view reads its tables with the owner's own rights.  NULL if that is the same. */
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

static bool
is_first_sight(Fingerprint *fingerprint, Oid object)
{
	if (object < FirstNormalObjectId || list_member_oid(fingerprint->seen, object))
		return false;
	fingerprint->seen = lappend_oid(fingerprint->seen, object);
	return true;
}

static bool add_node(Node *node, Fingerprint *fingerprint);

static bool
add_function(Oid function, void *arg)
{
	Fingerprint *fingerprint = arg;
	HeapTuple tuple;
	Datum body;
	bool is_null;

	foreach_oid(part, aggregate_parts(function))
		(void) add_function(part, fingerprint);
	if (!is_first_sight(fingerprint, function) || get_func_prokind(function) == PROKIND_AGGREGATE)
		return false;
	appendStringInfoString(
		&fingerprint->text,
		TextDatumGetCString(DirectFunctionCall1(pg_get_functiondef, ObjectIdGetDatum(function))));

	/* Only a body in standard SQL tells which functions it calls. */
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &is_null);
	return !is_null && add_node(stringToNode(TextDatumGetCString(body)), fingerprint);
}

/* Unlike enumsortorder, this is the same after a restore. */
static int
label_place(const CatCList *labels, const FormData_pg_enum *label)
{
	int place = 0;

	for (int i = 0; i < labels->n_members; i++)
		place += ((Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple))->enumsortorder <
				 label->enumsortorder;
	return place;
}

/* The names in an enum or a row type show in its text and JSON. */
static void
add_type(Fingerprint *fingerprint, Oid type)
{
	type =
		getBaseType(OidIsValid(get_base_element_type(type)) ? get_base_element_type(type) : type);
	if (!is_first_sight(fingerprint, type))
		return;
	if (type_is_enum(type))
	{
		CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

		/* They come in the order of their names, so a swap would not show but for their places. */
		for (int i = 0; i < labels->n_members; i++)
		{
			Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

			appendStringInfo(&fingerprint->text, " %s %d", NameStr(label->enumlabel),
							 label_place(labels, label));
		}
		ReleaseSysCacheList(labels);
	}
	else if (type_is_rowtype(type))
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);

		fingerprint->relations = lappend_oid(fingerprint->relations, get_typ_typrelid(type));
		appendStringInfoString(&fingerprint->text, names_join(column_names(desc)));
		for (int i = 0; i < desc->natts; i++)
		{
			if (!TupleDescAttr(desc, i)->attisdropped)
				add_type(fingerprint, TupleDescAttr(desc, i)->atttypid);
		}
	}
}

static void
add_relation(Fingerprint *fingerprint, Oid relid)
{
	Relation relation;

	if (list_member_oid(fingerprint->seen, relid))
		return;
	fingerprint->seen = lappend_oid(fingerprint->seen, relid);
	fingerprint->relations = list_concat(fingerprint->relations, member_list(relid));
	if (get_rel_relkind(relid) == RELKIND_VIEW)
	{
		Query *query = view_query(relid);

		appendStringInfoString(&fingerprint->text, pg_get_querydef(copyObject(query), false));
		(void) add_node((Node *) query, fingerprint);
		return;
	}
	relation = relation_open(relid, AccessShareLock);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		if (TupleDescAttr(RelationGetDescr(relation), i)->attgenerated ==
			ATTRIBUTE_GENERATED_VIRTUAL)
			appendStringInfoString(&fingerprint->text,
								   deparse_expression(build_generation_expression(relation, i + 1),
													  deparse_context_for("t", relid), false,
													  false));
	}
	relation_close(relation, NoLock);
}

static bool
add_node(Node *node, Fingerprint *fingerprint)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, add_node, fingerprint,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			add_relation(fingerprint, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (IsA(node, Var) || IsA(node, Const))
		add_type(fingerprint, exprType(node));
	(void) check_functions_in_node(node, add_function, fingerprint);
	return expression_tree_walker(node, add_node, fingerprint);
}

void
fingerprint_add_query(Fingerprint *fingerprint, Query *query)
{
	(void) add_node((Node *) query, fingerprint);
}
