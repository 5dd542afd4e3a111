/*
 * Column lists as users declare them, read by the server's grammar for CREATE TABLE.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "parser/parser.h"

#include "define/declared.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/relation.h"

static const struct
{
	const char *name;
	Oid type;
} serial_types[] = {
	{"smallserial", INT2OID}, {"serial2", INT2OID},	  {"serial", INT4OID},
	{"serial4", INT4OID},	  {"bigserial", INT8OID}, {"serial8", INT8OID},
};

Column *
column_make(const char *name, Oid type, int32 typmod, Oid collation)
{
	Column *column = palloc0(sizeof(Column));

	column->name = pstrdup(name);
	column->type = type;
	column->typmod = typmod;
	column->collation = collation;
	column->definition =
		makeColumnDef(column->name, column->type, column->typmod, column->collation);
	return column;
}

Column *
column_from_attribute(Form_pg_attribute attribute)
{
	return column_make(NameStr(attribute->attname), attribute->atttypid, attribute->atttypmod,
					   attribute->attcollation);
}

/* NULL if there is no column of that name.  So with the next. */
Column *
column_of_desc(TupleDesc desc, const char *name)
{
	int index = column_index(desc, name);

	return index >= 0 ? column_from_attribute(TupleDescAttr(desc, index)) : NULL;
}

Column *
column_of_relation(Oid relid, const char *name)
{
	return column_of_desc(relation_columns(relid), name);
}

Column *
column_find(List *columns, const char *name)
{
	foreach_ptr(Column, column, columns)
	{
		if (strcmp(column->name, name) == 0)
			return column;
	}
	return NULL;
}

bool
column_has_type(const Column *column, Form_pg_attribute attribute)
{
	return column->type == attribute->atttypid && column->typmod == attribute->atttypmod &&
		   column->collation == attribute->attcollation;
}

static void
refuse_deferral(ParseState *state, const Constraint *constraint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a dataset's constraints are always enforced, and cannot be deferred"),
			parser_errposition(state, constraint->location));
}

static void
sort_out_constraint(ParseState *state, Declared *declared, Column *column, Constraint *constraint)
{
	List *own_name = list_make1(makeString(column->name));
	List **list = &declared->constraints;

	switch (constraint->contype)
	{
		case CONSTR_NULL:
		case CONSTR_ATTR_NOT_DEFERRABLE:
		case CONSTR_ATTR_IMMEDIATE:
			return;
		case CONSTR_NOTNULL:
			column->not_null = true;
			list = &column->definition->constraints;
			break;
		case CONSTR_DEFAULT:
			column->default_value = constraint->raw_expr;
			list = &column->definition->constraints;
			break;
		case CONSTR_IDENTITY:
		case CONSTR_GENERATED:
			column->automatic = lappend(column->automatic, constraint);
			list = &column->definition->constraints;
			break;
		case CONSTR_PRIMARY:
		case CONSTR_UNIQUE:
			constraint->keys = own_name;
			break;
		case CONSTR_FOREIGN:
			constraint->fk_attrs = own_name;
			break;
		case CONSTR_CHECK:
			break;
		default:
			refuse_deferral(state, constraint);
	}
	*list = lappend(*list, constraint);
}

/* The integer type that a name such as "bigserial" stands for, or InvalidOid. */
static Oid
serial_type(List *name)
{
	if (list_length(name) != 1)
		return InvalidOid;
	for (size_t i = 0; i < lengthof(serial_types); i++)
	{
		if (strcmp(strVal(linitial(name)), serial_types[i].name) == 0)
			return serial_types[i].type;
	}
	return InvalidOid;
}

static void
add_column(ParseState *state, Declared *declared, ColumnDef *definition, bool resolve_types)
{
	Column *column = palloc0(sizeof(Column));
	List *constraints = definition->constraints;

	if (column_find(declared->columns, definition->colname) != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("column \"%s\" specified more than once", definition->colname),
				parser_errposition(state, definition->location));
	column->name = definition->colname;
	column->definition = definition;
	column->typmod = -1;
	definition->constraints = NIL;
	foreach_node(Constraint, constraint, constraints)
		sort_out_constraint(state, declared, column, constraint);
	column->type = serial_type(definition->typeName->names);
	if (OidIsValid(column->type))
		column->automatic = lappend(column->automatic, makeString("serial"));
	if (resolve_types && !OidIsValid(column->type))
	{
		typenameTypeIdAndMod(state, definition->typeName, &column->type, &column->typmod);
		column->collation = GetColumnDefCollation(state, definition, column->type);
	}
	declared->columns = lappend(declared->columns, column);
}

static List *
parse_elements(const Declared *declared)
{
	List *statements = raw_parser(declared->sql, RAW_PARSE_DEFAULT);
	CreateStmt *create = (CreateStmt *) linitial_node(RawStmt, statements)->stmt;
	CreateStmt *bare = makeNode(CreateStmt);

	if (IsA(create, CreateStmt))
	{
		bare->relation = create->relation;
		bare->tableElts = create->tableElts;
	}
	if (list_length(statements) != 1 || !equal(create, bare))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("\"%s\" is not a list of columns", declared->text));
	return create->tableElts;
}

/*
 * Parse a list of columns, which may be NULL.  Do not resolve the types of an old declaration,
 * since they need not exist any more.
 */
Declared *
declared_parse(const char *text, bool resolve_types)
{
	Declared *declared = palloc0(sizeof(Declared));
	ParseState *state = make_parsestate(NULL);
	UserText user_text;

	declared->text = text;
	declared->sql = state->p_sourcetext = psprintf(DECLARED_PREFIX "%s\n)", text ? text : "");
	if (text == NULL)
		return declared;

	user_text_begin(&user_text, text, DECLARED_PREFIX);
	foreach_ptr(Node, element, parse_elements(declared))
	{
		if (IsA(element, ColumnDef))
			add_column(state, declared, (ColumnDef *) element, resolve_types);
		else if (!IsA(element, Constraint))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot use LIKE in a dataset's columns"), errhint("List the columns."));
		else if (((Constraint *) element)->deferrable || ((Constraint *) element)->skip_validation)
			refuse_deferral(state, (Constraint *) element);
		else
			declared->constraints = lappend(declared->constraints, element);
	}
	user_text_end(&user_text);
	return declared;
}
