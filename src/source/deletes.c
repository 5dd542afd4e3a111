/*
 * Telling which rows of a streaming query stand for deletes.
 *
 * No expectation tests a delete or truncate from CHANGES, or a tombstone from Kafka.  That goes by
 * where a row came from, not by the names of its columns: a flag is carried from the stream up
 * through each level of the query.  A streaming table that stores such rows passes them on.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "catalog/definition.h"
#include "catalog/flow.h"
#include "format/message/message.h"
#include "source/call/arguments.h"
#include "source/deletes.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

#define TYPE_COLUMN "_change_type"
#define FLAG_COLUMN "dlt_is_delete"

typedef struct Flagging
{
	List *streams;
	List *ctes;		 /* that have been given the flag */
	bool is_visible; /* it would show in a whole row that the query reads */
} Flagging;

static bool add_flag(Flagging *self, List *levels, bool is_required);

/* Is it a table that rows of CHANGES, or else of Kafka, are appended to, directly or not? */
static bool
descends_from(Oid relid, StreamMode mode)
{
	const Dataset *dataset = dataset_by_relid(relid);

	check_stack_depth();
	foreach_ptr(Flow, flow,
				dataset && dataset->kind == DATASET_APPEND ? flow_list(dataset->id) : NIL)
	{
		if (mode == STREAM_KAFKA ? flow->topics != NIL :
								   definition_calls(flow->definition, internal_function("changes")))
			return true;
		foreach_oid(input, definition_relations(internal_relation(flow->definition)))
		{
			if (input != relid && descends_from(input, mode))
				return true;
		}
	}
	return false;
}

static Expr *
test_equals(Expr *value, const char *text)
{
	Const *other =
		makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, CStringGetTextDatum(text), false, false);

	return (Expr *) makeFuncExpr(F_TEXTEQ, BOOLOID, list_make2(copyObjectImpl(value), other),
								 InvalidOid, C_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

/* The column of that entry, counted from 0, is a _deleted or a _change_type. */
static Expr *
test_column(int rtindex, int column, Oid type)
{
	Expr *value = (Expr *) makeVar(rtindex, (AttrNumber) (column + 1), type, -1,
								   type == TEXTOID ? DEFAULT_COLLATION_OID : InvalidOid, 0);

	if (type == BOOLOID)
		return value;
	return make_orclause(list_make2(test_equals(value, "delete"), test_equals(value, "truncate")));
}

static int
typed_column(TupleDesc desc, const char *name, Oid type)
{
	int column = column_index(desc, name);

	return column >= 0 && TupleDescAttr(desc, column)->atttypid == type ? column : -1;
}

/* A log is sure to have only the columns that the query reads. */
static Expr *
test_stored(const Stream *stream, StreamMode origin, const char *name, Oid type)
{
	int column = typed_column(relation_columns(stream->relid), name, type);
	const Bitmapset *read = query_columns_read(stream->level, stream->table_index);

	if (column < 0 || !(bms_is_member(column + 1, read) || bms_is_member(0, read)) ||
		!descends_from(stream->relid, origin))
		return NULL;
	return test_column(stream->table_index, column, type);
}

/* NULL if the stream has no deletes. */
static Expr *
test_stream(const Stream *stream)
{
	const RangeTblEntry *rte = rt_fetch(stream->table_index, stream->level->rtable);
	Expr *of_changes;
	Expr *of_kafka;

	if (stream->mode == STREAM_FILES)
		return NULL;
	if (stream->mode == STREAM_CHANGES)
		return test_column(stream->marker_index, CHANGE_TYPE, TEXTOID);
	if (stream->mode == STREAM_KAFKA)
		return test_column(stream->table_index, column_index(call_desc(rte), DELETED_COLUMN),
						   BOOLOID);
	of_changes = test_stored(stream, STREAM_CHANGES, TYPE_COLUMN, TEXTOID);
	of_kafka = test_stored(stream, STREAM_KAFKA, DELETED_COLUMN, BOOLOID);
	if (of_changes != NULL && of_kafka != NULL)
		return make_orclause(list_make2(of_changes, of_kafka));
	return of_changes ? of_changes : of_kafka;
}

static void
add_flag_type(List **types, List **typmods, List **collations)
{
	*types = lappend_oid(*types, BOOLOID);
	*typmods = lappend_int(*typmods, -1);
	*collations = lappend_oid(*collations, InvalidOid);
}

static bool
add_flag_to_cte(Flagging *self, List *levels, RangeTblEntry *rte)
{
	List *cte_levels;
	CommonTableExpr *cte = query_find_cte(levels, rte, &cte_levels);

	if (!list_member_ptr(self->ctes, cte))
	{
		if (cte->cterecursive || !add_flag(self, lcons(cte->ctequery, cte_levels), false))
			return false;
		self->ctes = lappend(self->ctes, cte);
		cte->ctecolnames = lappend(cte->ctecolnames, makeString(FLAG_COLUMN));
		add_flag_type(&cte->ctecoltypes, &cte->ctecoltypmods, &cte->ctecolcollations);
	}
	add_flag_type(&rte->coltypes, &rte->coltypmods, &rte->colcollations);
	return true;
}

/* Like add_flag(), for an entry of the first of the levels. */
static bool
add_flag_to_entry(Flagging *self, List *levels, RangeTblEntry *rte, bool is_required)
{
	bool is_added = false;

	if (rte->rtekind == RTE_SUBQUERY)
		is_added = add_flag(self, lcons(rte->subquery, list_copy(levels)), is_required);
	else if (rte->rtekind == RTE_CTE)
		is_added = add_flag_to_cte(self, levels, rte);
	if (is_added)
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(FLAG_COLUMN));
	return is_added;
}

/* Streams are never joined, so at most one item of FROM has deletes. */
static Expr *
test_from_list(Flagging *self, List *levels)
{
	Query *query = linitial(levels);

	foreach_ptr(Stream, stream, self->streams)
	{
		if (stream->level == query)
			return test_stream(stream);
	}
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		int rtindex = foreach_current_index(rte) + 1;

		if (!add_flag_to_entry(self, levels, rte, false))
			continue;
		self->is_visible |= bms_is_member(0, query_columns_read(query, rtindex));
		return test_column(rtindex, list_length(rte->eref->colnames) - 1, BOOLOID);
	}
	return NULL;
}

static void
add_flag_to_operations(Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	check_stack_depth();
	if (!IsA(node, SetOperationStmt))
		return;
	add_flag_type(&operation->colTypes, &operation->colTypmods, &operation->colCollations);
	add_flag_to_operations(operation->larg);
	add_flag_to_operations(operation->rarg);
}

/* If one branch gets the flag, all must. */
static Expr *
test_union(Flagging *self, List *levels, bool is_required)
{
	Query *query = linitial(levels);
	const Var *first = castNode(Var, linitial_node(TargetEntry, query->targetList)->expr);
	List *others = NIL;

	foreach_node(RangeTblEntry, branch, query->rtable)
	{
		if (add_flag_to_entry(self, levels, branch, false))
			is_required = true;
		else
			others = lappend(others, branch);
	}
	if (!is_required)
		return NULL;
	foreach_node(RangeTblEntry, branch, others)
		(void) add_flag_to_entry(self, levels, branch, true);
	add_flag_to_operations(query->setOperations);
	return test_column(first->varno, list_length(query_outputs(query)), BOOLOID);
}

/*
 * Give the first of the levels the flag as its last column, if it has deletes or that is required,
 * and return whether it did.  The other levels are those around it.
 */
static bool
add_flag(Flagging *self, List *levels, bool is_required)
{
	Query *query = linitial(levels);
	Expr *test;

	check_stack_depth();
	test =
		query->setOperations ? test_union(self, levels, is_required) : test_from_list(self, levels);
	if (test == NULL && !is_required)
		return false;
	query->targetList = list_insert_nth(
		query->targetList, list_length(query_outputs(query)),
		makeTargetEntry(test ? test : (Expr *) makeBoolConst(false, false), 0, FLAG_COLUMN, false));
	foreach_node(TargetEntry, target, query->targetList)
		target->resno = (AttrNumber) (foreach_current_index(target) + 1);
	return true;
}

/*
 * A copy of the query from which its deletes can be told.  *column is set to where a _deleted or a
 * _change_type is for that, counted from 0; or to -1.
 */
Query *
deletes_show(const Query *query, int *column)
{
	Query *copy = copyObjectImpl(query);
	Flagging self = {stream_find(copy, NULL)};
	TupleDesc desc = query_result_desc(query);

	*column = add_flag(&self, list_make1(copy), false) ? desc->natts : -1;
	if (!self.is_visible)
		return copy;
	*column = typed_column(desc, TYPE_COLUMN, TEXTOID);
	if (*column < 0)
		*column = typed_column(desc, DELETED_COLUMN, BOOLOID);
	return copyObjectImpl(query);
}
