/*
 * The columns that a call of read_files gives: as declared, as they were, or inferred.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "format/bounds.h"
#include "format/decoder.h"
#include "format/infer.h"
#include "source/files/columns.h"
#include "source/files/opened.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"

#define PREFIX "CREATE TABLE t ("

/* The ColumnDefs in the option schema. */
List *
file_columns_parse(const char *schema)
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

/* A value that does not fit is null, which a domain may forbid.  The others drop part of a value.
 */
static void
check_type(const ColumnDef *column, Oid type)
{
	Oid inner =
		OidIsValid(get_element_type(type)) && type != NAMEOID ? get_element_type(type) : type;

	if (get_typtype(inner) == TYPTYPE_DOMAIN || get_typtype(type) == TYPTYPE_PSEUDO ||
		inner == MONEYOID || inner == NAMEOID || inner == CHAROID)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot read column \"%s\" of a file as type %s", column->colname,
				   format_type_be(type)),
			errhint("Read it as a plain type, such as text or numeric, and cast it in the query."));
}

/* The descriptor of a row with these ColumnDefs.  Those of the columns that we add are passed over.
 */
TupleDesc
file_columns_resolve(List *definitions)
{
	List *own = NIL;
	TupleDesc desc;

	foreach_node(ColumnDef, column, definitions)
	{
		if (!decoder_has_column(column->colname))
			own = lappend(own, column);
	}
	if (own == NIL || list_length(own) > MAX_FILE_COLUMNS)
		ereport(ERROR,
				errcode(own == NIL ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_TOO_MANY_COLUMNS),
				errmsg("the schema of " READ_FILES " must have from 1 to %d columns",
					   MAX_FILE_COLUMNS));
	desc = CreateTemplateTupleDesc(list_length(own));
	foreach_node(ColumnDef, column, own)
	{
		AttrNumber number = (AttrNumber) (foreach_current_index(column) + 1);
		Oid type;
		int32 typmod;

		typenameTypeIdAndMod(NULL, translate_type(column->typeName), &type, &typmod);
		check_type(column, type);
		TupleDescInitEntry(desc, number, column->colname, type, typmod, 0);
		TupleDescInitEntryCollation(desc, number, GetColumnDefCollation(NULL, column, type));
	}
	(void) matcher_create(column_names(desc));
	return decoder_add_columns(desc);
}

/* Setting another option, as an error may ask for, must not change the columns. */
static bool
splits_alike(const FormatOptions *a, const FormatOptions *b)
{
	return a->format == b->format && a->has_header == b->has_header &&
		   a->delimiter == b->delimiter && a->quote == b->quote && a->skip_rows == b->skip_rows &&
		   string_equal(a->null_string, b->null_string);
}

/* The descriptor that the same call has in the definition that is being replaced, or NULL. */
TupleDesc
file_columns_recall(const FileCall *call, Query *previous)
{
	foreach_ptr(FileCall, old, file_calls_of_query(previous))
	{
		if (strcmp(old->path, call->path) == 0 && splits_alike(&old->format, &call->format))
			return old->desc;
	}
	return NULL;
}

/* From the first files that there are now, which the current role must be allowed to read. */
TupleDesc
file_columns_infer(const FileCall *call)
{
	Inference *inference = inference_begin(&call->format);
	Listing *listing = listing_create();
	MemoryContext file_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt file", ALLOCSET_DEFAULT_SIZES);
	const ListedFile *listed;
	bool has_room = true;
	TupleDesc desc;

	listing_add(listing, volume_open(call->pattern->volume, GetUserId()), call->pattern);
	while (has_room && (listed = listing_next(listing)) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(file_context);
		const OpenedFile *file = opened_open(listed);

		has_room = file == NULL || inference_add_file(inference, file->span);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(file_context);
	}
	desc = inference_end(inference);
	if (desc->natts == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("could not infer the columns of \"%s\"", call->path),
				listing_is_empty(listing) ? errdetail("No file matches it.") :
											errdetail("Its files are empty."),
				errhint("Define it once a file has landed, or give the option schema."));
	listing_free(listing);
	return decoder_add_columns(desc);
}
