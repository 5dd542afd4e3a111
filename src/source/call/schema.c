/*
 * The option schema of read_files and read_kafka.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "format/value/bounds.h"
#include "format/value/matcher.h"
#include "format/value/options.h"
#include "source/call/schema.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"

#define PREFIX "CREATE TABLE t ("

/* The ColumnDefs in the option schema. */
List *
schema_parse(const char *schema)
{
	UserText user_text;
	List *statements;
	CreateStmt *create;

	user_text_begin(&user_text, schema, PREFIX);
	statements = raw_parser(psprintf(PREFIX "%s\n)", schema), RAW_PARSE_DEFAULT);
	user_text_end(&user_text);
	create = (CreateStmt *) linitial_node(RawStmt, statements)->stmt;
	if (list_length(statements) != 1 || !IsA(create, CreateStmt) || create->inhRelations != NIL ||
		create->options != NIL || create->partspec != NULL)
		option_refuse("schema", schema,
					  "List columns and their types, as in 'id bigint, name text'.");
	foreach_ptr(ColumnDef, column, create->tableElts)
	{
		if (!IsA(column, ColumnDef) || column->constraints != NIL)
			option_refuse("schema", schema,
						  "Give only names and types.  For rules, use expectations.");
	}
	return create->tableElts;
}

/* Lakeflow's names for types serve too, where they name nothing else. */
static TypeName *
translate_type(TypeName *name)
{
	static const char *const words[] = {"string", "long", "double"};
	static const Oid types[] = {TEXTOID, INT8OID, FLOAT8OID};

	for (size_t i = 0; i < lengthof(words); i++)
	{
		if (list_length(name->names) == 1 && name->arrayBounds == NIL &&
			strcmp(strVal(linitial(name->names)), words[i]) == 0 &&
			!OidIsValid(LookupTypeNameOid(NULL, name, true)))
			return makeTypeNameFromOid(types[i], -1);
	}
	return name;
}

/*
 * Refuse a type that cannot be read safely.  A value that does not fit becomes null, which a domain
 * may forbid.  money, name and "char" silently drop part of a value, which only read_kafka checks
 * for.
 */
static void
check_type(const ColumnDef *column, Oid type, const char *function)
{
	Oid inner =
		OidIsValid(get_element_type(type)) && type != NAMEOID ? get_element_type(type) : type;
	bool drops_part = inner == MONEYOID || inner == NAMEOID || inner == CHAROID;
	bool is_checked = strcmp(function, "read_kafka") == 0 && (inner == type || inner == MONEYOID);

	if (get_typtype(inner) == TYPTYPE_DOMAIN || get_typtype(type) == TYPTYPE_PSEUDO ||
		(drops_part && !is_checked))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot read column \"%s\" of %s as type %s", column->colname, function,
				   format_type_be(type)),
			errhint("Read it as a plain type, such as text or numeric, and cast it in the query."));
}

/* The columns that these ColumnDefs declare, less the extra ones that the function adds. */
TupleDesc
schema_resolve(List *definitions, const char *function, bool (*is_extra)(const char *name))
{
	List *own = NIL;
	TupleDesc desc;

	foreach_node(ColumnDef, column, definitions)
	{
		if (!is_extra(column->colname))
			own = lappend(own, column);
	}
	if (own == NIL || list_length(own) > MAX_FILE_COLUMNS)
		ereport(
			ERROR, errcode(own == NIL ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_TOO_MANY_COLUMNS),
			errmsg("the schema of %s must have from 1 to %d columns", function, MAX_FILE_COLUMNS));
	desc = CreateTemplateTupleDesc(list_length(own));
	foreach_node(ColumnDef, column, own)
	{
		AttrNumber number = (AttrNumber) (foreach_current_index(column) + 1);
		Oid type;
		int32 typmod;

		typenameTypeIdAndMod(NULL, translate_type(column->typeName), &type, &typmod);
		check_type(column, type, function);
		TupleDescInitEntry(desc, number, column->colname, type, typmod, 0);
		TupleDescInitEntryCollation(desc, number, GetColumnDefCollation(NULL, column, type));
	}
	(void) matcher_create(column_names(desc));
	return desc;
}

/*
 * The declared columns, and after them those that new_columns => 'add' has given the call that is
 * being replaced.  These are the last "count" of its own columns, which are "earlier".
 */
TupleDesc
schema_keep_added(TupleDesc declared, TupleDesc earlier, int count, Arguments *arguments)
{
	const Matcher *matcher = matcher_create(column_names(declared));
	TupleDesc desc = declared;

	for (int i = Max(earlier->natts - count, 0); i < earlier->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(earlier, i)->attname);

		if (matcher_find(matcher, name, (int) strlen(name)) >= 0)
			continue;
		desc = columns_extend(desc, 1);
		column_copy(desc, desc->natts - 1, name, TupleDescAttr(earlier, i));
	}
	if (desc != declared)
		arguments_set(arguments, ADDED_COLUMNS_OPTION,
					  psprintf("%d", desc->natts - declared->natts));
	return desc;
}

/* The earlier columns, with the types of those that have just been inferred. */
TupleDesc
schema_take_types(TupleDesc earlier, TupleDesc inferred)
{
	TupleDesc desc = CreateTupleDescCopy(earlier);

	foreach_ptr(char, name, column_names(earlier))
	{
		if (column_index(inferred, name) >= 0)
			column_copy(desc, foreach_current_index(name), name,
						TupleDescAttr(inferred, column_index(inferred, name)));
	}
	return desc;
}

/* Add a line with the first so many of a call's columns, for dlt.explain. */
void
schema_explain(StringInfo out, TupleDesc desc, int count)
{
	appendStringInfoString(out, "\n  schema:");
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		appendStringInfo(out, "%s %s %s", i > 0 ? "," : "",
						 quote_identifier(NameStr(column->attname)),
						 format_type_with_typemod(column->atttypid, column->atttypmod));
	}
}
