/*
 * Column lists as users declare them.
 */
#ifndef DLT_DECLARED_H
#define DLT_DECLARED_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

/* What goes before a column list to make it a statement. */
#define DECLARED_PREFIX "CREATE TABLE t ("

typedef struct Column
{
	char *name;
	Oid type;
	int32 typmod;
	Oid collation;
	ColumnDef *definition; /* to add it with */
	bool not_null;
	Node *default_value;
	List *automatic; /* what makes it serial, an identity or generated */
} Column;

typedef struct Declared
{
	const char *text; /* or NULL */
	const char *sql;  /* that the parse trees point into */
	List *columns;
	List *constraints; /* in their table form, wherever they were written */
} Declared;

extern Declared *declared_parse(const char *text, bool resolve_types);
extern Column *column_from_attribute(Form_pg_attribute attribute);
extern Column *column_make(const char *name, Oid type, int32 typmod, Oid collation);
extern Column *column_of_desc(TupleDesc desc, const char *name);
extern Column *column_of_relation(Oid relid, const char *name);
extern Column *column_find(List *columns, const char *name);
extern bool column_has_type(const Column *column, Form_pg_attribute attribute);

#endif
