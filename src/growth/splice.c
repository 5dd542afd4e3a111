/*
 * Putting new columns into a stored query.
 *
 * The text that the user wrote may no longer bind, or may mean something else, once tables and
 * columns have been renamed.  So we start from the stored query, as SQL with today's names, and
 * change its raw parse tree.  A column is added to each SELECT on the way from its leaf to the
 * result, in the place where * would give it, so that repeating the definition changes nothing.
 * The other branches of a UNION get a null, until they gain that column too.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"

#include "define/rebind.h"
#include "growth/splice.h"
#include "pipeline/gain.h"
#include "source/call/arguments.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/fieldnames.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/value.h"

/* The putting in of one Gain. */
typedef struct Splice
{
	const Gain *gain;
	const Leaf *leaf;
	int leaves_passed;
	const char *after; /* the column that comes before it, or NULL */
	bool is_widening;
	bool has_failed;
} Splice;

/* What surrounds a SELECT or an item of FROM. */
typedef struct Scope
{
	List *ctes;			/* that are in sight, the innermost first */
	bool is_positional; /* a list of aliases names its columns, so a new one must go last */
} Scope;

static int splice_select(Splice *self, SelectStmt *select, Scope scope);

static Node *
make_text(char *text)
{
	A_Const *constant = makeNode(A_Const);

	constant->val.sval = (String){T_String, text};
	constant->location = -1;
	return (Node *) constant;
}

/* The options of a stored call, which an earlier splice may have changed. */
static Arguments
read_options(const FuncCall *call)
{
	Node *argument = lsecond(call->args);

	if (IsA(argument, TypeCast))
		argument = ((TypeCast *) argument)->arg;
	return (Arguments){.options = strings_from_array(value_from_text(
						   strVal(&castNode(A_Const, argument)->val), TEXTARRAYOID, -1))};
}

/* Note a new column in the options of its call. */
static void
update_options(const Gain *gain, FuncCall *call)
{
	Arguments arguments = read_options(call);
	const char *reader = options_find(arguments.options, "reader_schema");

	/* Both are objects of JSON, to be joined. */
	if (reader != NULL && gain->reader != NULL)
		arguments_set(&arguments, "reader_schema",
					  psprintf("%.*s%s%s", (int) strlen(reader) - 1, reader,
							   strcmp(reader, "{}") == 0 ? "" : ",", gain->reader + 1));
	if (reader == NULL && options_find(arguments.options, "schema") == NULL)
		arguments_set(&arguments, ADDED_COLUMNS_OPTION,
					  psprintf("%d", options_count_added(arguments.options) + 1));
	lsecond(call->args) =
		make_text(value_to_text(strings_to_array(arguments.options), TEXTARRAYOID));
}

/* Give a call the column, or its wider type.  The columns that the function adds stay last. */
static void
splice_call(Splice *self, RangeFunction *function)
{
	const Gain *gain = self->gain;
	FuncCall *call = linitial(linitial(function->functions));
	int place = list_length(function->coldeflist) - gain->trailing;

	foreach_node(ColumnDef, column, function->coldeflist)
	{
		if (strcmp(column->colname, gain->name) != 0)
			continue;
		column->typeName = makeTypeNameFromOid(gain->type, gain->typmod);
		self->is_widening = true;
		return;
	}
	self->after = list_nth_node(ColumnDef, function->coldeflist, place - 1)->colname;
	function->coldeflist =
		list_insert_nth(function->coldeflist, place,
						makeColumnDef(gain->name, gain->type, gain->typmod, InvalidOid));
	update_options(gain, call);
}

/* The column that * gives before this one of a table, or NULL. */
static const char *
column_before(Oid relid, const char *name)
{
	const Dataset *dataset = dataset_by_relid(relid);
	List *names = column_names(relation_columns(relid));
	int position;

	if (dataset != NULL && strings_contain(dataset->column_order, name))
		names = dataset->column_order;
	position = strings_position(names, name);
	return position > 0 ? list_nth(names, position - 1) : NULL;
}

static bool
has_column_list(const Alias *alias)
{
	return alias != NULL && alias->colnames != NIL;
}

/* For splice_item(): a table, or a reference to a WITH query. */
static char *
splice_name(Splice *self, const RangeVar *name, Scope scope)
{
	char *alias = name->alias ? name->alias->aliasname : name->relname;

	foreach_node(CommonTableExpr, cte, name->schemaname == NULL ? scope.ctes : NIL)
	{
		Node *query = cte->ctequery;
		int place;

		if (strcmp(cte->ctename, name->relname) != 0)
			continue;
		if (query == NULL)
			return NULL;
		scope.is_positional |= has_column_list(name->alias) || cte->aliascolnames != NIL;
		scope.ctes = list_copy_tail(scope.ctes, foreach_current_index(cte));

		/* The query is taken out meanwhile, so that a reference to itself leads nowhere. */
		cte->ctequery = NULL;
		place = splice_select(self, castNode(SelectStmt, query), scope);
		cte->ctequery = query;
		return place >= 0 ? alias : NULL;
	}
	if (self->leaves_passed++ != self->gain->leaf)
		return NULL;
	self->after = column_before(self->leaf->rte->relid, self->gain->name);
	return alias;
}

/* If an item of FROM holds the leaf, make it give the column, and return the name that it goes by.
 */
static char *
splice_item(Splice *self, Node *item, Scope scope)
{
	check_stack_depth();
	if (IsA(item, JoinExpr))
	{
		const JoinExpr *join = (JoinExpr *) item;
		char *name = splice_item(self, join->larg, scope);

		if (name == NULL)
			name = splice_item(self, join->rarg, scope);
		if (name == NULL || join->alias == NULL)
			return name;

		/* The list already counts a table's new column, but none that we have made. */
		self->has_failed |=
			has_column_list(join->alias) && !self->is_widening &&
			(!IsA(join->larg, RangeVar) || self->leaf->rte->rtekind != RTE_RELATION);
		return join->alias->aliasname;
	}
	if (IsA(item, RangeSubselect))
	{
		const RangeSubselect *subquery = (RangeSubselect *) item;

		scope.is_positional |= has_column_list(subquery->alias);
		return splice_select(self, castNode(SelectStmt, subquery->subquery), scope) >= 0 ?
				   subquery->alias->aliasname :
				   NULL;
	}
	if (IsA(item, RangeTableSample))
		return splice_item(self, ((RangeTableSample *) item)->relation, scope);
	if (IsA(item, RangeVar))
		return splice_name(self, (RangeVar *) item, scope);
	if (!IsA(item, RangeFunction) || self->leaves_passed++ != self->gain->leaf)
		return NULL;
	splice_call(self, (RangeFunction *) item);
	return ((RangeFunction *) item)->alias->aliasname;
}

static ResTarget *
make_target(char *name, Node *value)
{
	ResTarget *target = makeNode(ResTarget);

	target->name = name;
	target->val = value;
	target->location = -1;
	return target;
}

static bool
is_null(const Node *value)
{
	while (IsA(value, TypeCast))
		value = ((const TypeCast *) value)->arg;
	return IsA(value, A_Const) && ((const A_Const *) value)->isnull;
}

/* Is the value that column of that item?  It has no item's name if FROM has only one. */
static bool
is_column(const Node *value, const char *item, const char *name)
{
	List *fields = IsA(value, ColumnRef) ? ((const ColumnRef *) value)->fields : NIL;

	return fields != NIL && IsA(llast(fields), String) &&
		   string_equal(strVal(llast(fields)), name) &&
		   (list_length(fields) == 1 || item == NULL ||
			strcmp(strVal(linitial(fields)), item) == 0);
}

static bool
is_named(const ResTarget *target, const char *name)
{
	return target->name != NULL ? strcmp(target->name, name) == 0 :
								  is_column(target->val, NULL, name);
}

/* Have the SELECT give the column of this item, and return its position. */
static int
add_target(Splice *self, SelectStmt *select, char *item, Scope scope)
{
	char *name = self->gain->name;
	ColumnRef *column = makeNode(ColumnRef);
	int place = list_length(select->targetList);
	bool is_placed = scope.is_positional;

	column->fields = list_make2(makeString(item), makeString(name));
	column->location = -1;
	foreach_node(ResTarget, target, select->targetList)
	{
		if (is_named(target, name))
		{
			self->has_failed |= !is_null(target->val) && !is_column(target->val, item, name);
			*target = *make_target(name, (Node *) column);
			return foreach_current_index(target);
		}
		if (!is_placed && is_column(target->val, item, self->after))
		{
			place = foreach_current_index(target) + 1;
			is_placed = true;
		}
	}
	select->targetList =
		list_insert_nth(select->targetList, place, make_target(name, (Node *) column));
	return place;
}

static int
count_columns(const SelectStmt *select)
{
	while (select->op != SETOP_NONE)
		select = select->larg;
	return list_length(select->targetList);
}

/* Put a null in that place of each branch. */
static void
pad(Splice *self, SelectStmt *select, int place)
{
	A_Const *null = makeNode(A_Const);
	TypeCast *cast = makeNode(TypeCast);

	check_stack_depth();
	if (select->op != SETOP_NONE)
	{
		pad(self, select->larg, place);
		pad(self, select->rarg, place);
		return;
	}
	if (place > list_length(select->targetList))
	{
		self->has_failed = true;
		return;
	}
	null->isnull = true;
	cast->arg = (Node *) null;
	cast->typeName = makeTypeNameFromOid(self->gain->type, self->gain->typmod);
	null->location = cast->location = -1;
	select->targetList =
		list_insert_nth(select->targetList, place, make_target(self->gain->name, (Node *) cast));
}

/* If the SELECT holds the leaf, make it give the column, and return its position.  Else return -1.
 */
static int
splice_select(Splice *self, SelectStmt *select, Scope scope)
{
	check_stack_depth();
	if (select->withClause != NULL)
		scope.ctes = list_concat_copy(select->withClause->ctes, scope.ctes);
	if (select->op != SETOP_NONE)
	{
		int width = count_columns(select->larg);
		int place;

		/* The ORDER BY of a set operation goes by position too. */
		scope.is_positional |= select->sortClause != NIL;
		place = splice_select(self, select->larg, scope);
		if (place >= 0 && count_columns(select->larg) > width)
			pad(self, select->rarg, place);
		if (place >= 0)
			return place;
		place = splice_select(self, select->rarg, scope);
		if (place >= 0 && count_columns(select->rarg) > width)
			pad(self, select->larg, place);
		return place;
	}
	foreach_ptr(Node, item, select->fromClause)
	{
		char *name = splice_item(self, item, (Scope){scope.ctes});

		if (name != NULL)
			return self->is_widening ? 0 : add_target(self, select, name, scope);
	}
	return -1;
}

/* Bind the query with those of the Gains that it can take.  The caller acts as the flow's owner. */
Spliced
splice_columns(Query *stored, List *gains)
{
	List *leaves = stars_list_leaves(stored, NIL);
	char *sql = rebind_sql_of(stored);
	RawStmt *statement = linitial(raw_parser(sql, RAW_PARSE_DEFAULT));
	Spliced result = {NULL};

	foreach_ptr(Gain, gain, gains)
	{
		Splice self = {gain, list_nth(leaves, gain->leaf)};
		SelectStmt *select = copyObject(castNode(SelectStmt, statement->stmt));

		if (splice_select(&self, select, (Scope){NIL}) < 0 || self.has_failed)
			continue;
		statement->stmt = (Node *) select;
		if (self.is_widening)
			result.widened = lappend(result.widened, gain);
		else
			result.added = lappend(result.added, gain);
	}
	result.query = (Query *) fieldnames_spell_out(
		(Node *) parse_analyze_fixedparams(statement, sql, NULL, 0, NULL));
	rebind_check_trust(stored, result.query);
	return result;
}
