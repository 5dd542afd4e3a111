/*
 * Defining datasets that are partitioned.
 *
 * The server's catalog alone says how a dataset is partitioned, and that never changes.
 */
#include "postgres.h"

#include "parser/parser.h"
#include "utils/builtins.h"

#include "define/columns.h"
#include "define/partitioned.h"
#include "define/retype.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "write/partition.h"

static char *
resolve_column(const Reshape *reshape, const char *partition_by)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(reshape->wanted));

	if (reshape->wanted == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in partition_by does not exist", partition_by),
				errhint("Give %s a query or columns in the same call.", reshape->dataset->name));
	foreach_ptr(Column, column, reshape->wanted)
		TupleDescInitEntry(desc, foreach_current_index(column) + 1, column->name, column->type,
						   column->typmod, 0);
	return linitial(
		columns_resolve_sortable(list_make1(pstrdup(partition_by)), desc, "partition_by"));
}

/*
 * Replace the empty table of a new dataset by a partitioned one that has the wanted columns.  The
 * rest of the reshaping is still to be done.
 */
void
partitioned_create(Reshape *reshape, const Request *request)
{
	Dataset *dataset = reshape->dataset;
	char *sql = psprintf("CREATE TABLE %s () PARTITION BY LIST (%s)", dataset->name,
						 quote_identifier(resolve_column(reshape, request->partition_by)));
	CreateStmt *statement =
		castNode(CreateStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt);

	linitial_node(PartitionElem, statement->partspec->partParams)->location = -1;
	reshape_replace_table(reshape, statement, request->comment);
}

static void
refuse_change(const Dataset *dataset, const char *column, const char *change)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot redefine %s: that would %s", dataset->name, change),
			column ? errdetail("It is partitioned by \"%s\".", column) :
					 errdetail("It is not partitioned."),
			errhint("Drop the dataset and define it again, or define another that reads it."));
}

/* Refuse what would take another table than the one that an existing dataset has. */
void
partitioned_check_request(const Dataset *dataset, const Request *request, bool changes_kind)
{
	char *column = partition_column(dataset->relid);

	if (request->partition_by != NULL &&
		(column == NULL ||
		 !string_equal(column, name_of_column(request->partition_by,
											  column_names(relation_columns(dataset->relid))))))
		refuse_change(dataset, column, psprintf("partition it by \"%s\"", request->partition_by));
	if (column != NULL && changes_kind)
		refuse_change(dataset, column,
					  psprintf("turn it into a %s", dataset_kind_name(request->kind)));
}

void
partitioned_check_columns(const Reshape *reshape)
{
	char *column = partition_column(reshape->dataset->relid);
	const Column *widened = column ? column_find(reshape->widened, column) : NULL;

	if (column != NULL &&
		(strings_contain(reshape->dropped, column) || column_find(reshape->retyped, column) ||
		 (widened != NULL && !retype_is_in_place(reshape->dataset->relid, widened))))
		refuse_change(reshape->dataset, column, psprintf("drop or retype column \"%s\"", column));
}
