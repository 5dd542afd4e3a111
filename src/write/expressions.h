/*
 * Expressions over one row: conditions, sequences and casts.
 */
#ifndef DLT_WRITE_EXPRESSIONS_H
#define DLT_WRITE_EXPRESSIONS_H

#include "nodes/execnodes.h"
#include "nodes/parsenodes.h"

/* Computes one row from another. */
typedef struct Projection
{
	ProjectionInfo *info;
	ExprContext *context;
	bool is_copy; /* the result is the row's first columns as they are */
} Projection;

extern List *expressions_parse(const char *text, TupleDesc row, const char *alias);
extern Node *expressions_parse_condition(const char *text, TupleDesc row, const char *alias);
extern Query *expressions_parse_search(const char *text, Oid relid);
extern Query *expressions_parse_over(const char *text, const Query *source, const char *alias);
extern Query *expressions_to_query(List *exprs, TupleDesc row);
extern List *expressions_bind(const Query *query, TupleDesc row, Oid defaults_from);
extern List *expressions_columns(const Query *query);

extern Node *expression_assign(Node *value, Form_pg_attribute column);
extern Node *expression_to_jsonb(List *values, List *names);
extern List *expressions_assign_by_name(TupleDesc from, TupleDesc to, Oid defaults_from);

extern Projection *projection_create(List *exprs, TupleDesc result);
extern TupleTableSlot *projection_apply(Projection *projection, TupleTableSlot *row);

#endif
