/*
 * Expressions over one row: conditions, sequences and casts.
 */
#ifndef DLT_TERMS_H
#define DLT_TERMS_H

#include "nodes/execnodes.h"
#include "nodes/parsenodes.h"

/* Computes one row from another. */
typedef struct Projection
{
	ProjectionInfo *info;
	ExprContext *context;
	bool is_copy; /* the result is the row's first columns as they are */
} Projection;

extern List *terms_parse(const char *text, TupleDesc row, const char *alias);
extern Node *terms_parse_condition(const char *text, TupleDesc row, const char *alias);
extern Query *terms_parse_search(const char *text, Oid relid);
extern Query *terms_parse_over(const char *text, const Query *source, const char *alias);
extern Query *terms_to_query(List *terms, TupleDesc row);
extern List *terms_bind(const Query *query, TupleDesc row, Oid defaults_from);
extern List *terms_columns(const Query *query);

extern Node *term_assign(Node *value, Form_pg_attribute column);
extern Node *term_to_jsonb(List *values, List *names);
extern List *terms_assign_by_name(TupleDesc from, TupleDesc to, Oid defaults_from);

extern Projection *projection_create(List *terms, TupleDesc result);
extern TupleTableSlot *projection_apply(Projection *projection, TupleTableSlot *row);

#endif
