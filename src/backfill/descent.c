/*
 * Finding the range of a table from those of its parents.
 *
 * The range must have every row that came, or now comes, from a parent's range.  It may have more,
 * since those are just computed again.  It is made of the columns that the table's queries copy
 * from the parent, under whatever names, in the first of these ways that works:
 *
 * 1. The parent's range itself, if all of its columns are copied.
 * 2. The values that the parent's rows in the range have or had in its primary key.
 * 3. The same with all copied columns.
 * 4. The whole table.
 *
 * Old rows may be from a query that did not copy a column yet.  That shows as too few rows in the
 * range, and rules the way out.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "backfill/descent.h"
#include "backfill/range.h"
#include "backfill/reread.h"
#include "capture/member.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/walk.h"

/* A flow by which a parent's rows reach the table being backfilled. */
typedef struct Path
{
	const Stage *parent;
	const FlowPlan *plan;
	const Trace *trace;
} Path;

typedef struct Descent
{
	Stage *stage;
	List *paths;
	List *unfilled; /* the names of columns that are null in some old rows */
	bool is_wider;
} Descent;

/* For counting what one flow makes of the parents' former rows. */
typedef struct Count
{
	Stage *stage;
	const FlowPlan *plan;
	Checker *checker;
} Count;

typedef struct KeyCopy
{
	KeySet *keys;
	List *positions;
} KeyCopy;

/* The name of the table's column that has the streamed table's of this number as it is, or NULL. */
static char *
find_copy(const Stage *stage, const FlowPlan *plan, const Trace *trace, int number)
{
	TupleDesc result = query_result_desc(plan->query);

	foreach_ptr(Node, output, trace->outputs)
	{
		char *name = NameStr(TupleDescAttr(result, foreach_current_index(output))->attname);
		int index = column_index(stage->desc, name);
		Form_pg_attribute column;

		if (index < 0 || trace_table_column(trace, output) != number)
			continue;
		column = TupleDescAttr(stage->desc, index);
		if (column->atttypid == exprType(output) && column->attcollation == exprCollation(output) &&
			(column->atttypmod < 0 || column->atttypmod == exprTypmod(output)))
			return name;
	}
	return NULL;
}

/* The names of the copies of a streamed table's columns with these numbers; NIL if any has none. */
List *
descent_copies(const Stage *stage, const FlowPlan *plan, const Trace *trace,
			   const Bitmapset *columns)
{
	List *names = NIL;

	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		char *name = find_copy(stage, plan, trace, number);

		if (name == NULL)
			return NIL;
		names = lappend(names, name);
	}
	return names;
}

/* The numbers of the parent's columns that the path copies, and that old rows have too. */
static Bitmapset *
copied_columns(const Descent *self, const Path *path)
{
	Bitmapset *columns = NULL;

	for (int number = 1; number <= path->trace->width; number++)
	{
		const char *name = find_copy(self->stage, path->plan, path->trace, number);

		if (name != NULL && !strings_contain(self->unfilled, name))
			columns = bms_add_member(columns, number);
	}
	return columns;
}

static Node *
same_range(const Descent *self, const Path *path, const Bitmapset *columns)
{
	AttrNumber *numbers = palloc0(sizeof(AttrNumber) * path->trace->width);

	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
		numbers[number - 1] =
			(AttrNumber) (column_index(self->stage->desc,
									   find_copy(self->stage, path->plan, path->trace, number)) +
						  1);
	return range_renumber(path->parent->range, numbers, path->trace->width);
}

static void
copy_key(TupleTableSlot *row, void *arg)
{
	const KeyCopy *copy = arg;

	key_set_add(copy->keys, row, copy->positions);
}

static Node *
range_of_values(const Descent *self, const Path *path, const Bitmapset *columns)
{
	KeyCopy copy = {
		key_set_create(self->stage, descent_copies(self->stage, path->plan, path->trace, columns))};

	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
		copy.positions = lappend_int(copy.positions, number - 1);
	(void) sink_drain(path->parent->before, path->parent->desc, (RowSink){copy_key, &copy});
	(void) sink_drain(path->parent->after, path->parent->desc, (RowSink){copy_key, &copy});
	return key_set_range(copy.keys, self->stage);
}

static Node *
range_of_path(Descent *self, const Path *path)
{
	const Bitmapset *copied = copied_columns(self, path);
	Bitmapset *key = NULL;
	Node *range;

	self->is_wider |= path->parent->is_wider;
	if (bms_is_subset(range_columns(path->parent->range), copied))
		return same_range(self, path, copied);
	foreach_int(number, member_primary_key(path->parent->dataset->relid))
		key = bms_add_member(key, number);
	if (key != NULL && bms_is_subset(key, copied))
	{
		range = range_of_values(self, path, key);
		self->is_wider |= bms_num_members(range_columns(range)) < bms_num_members(key);
		return range;
	}

	/* Without a change there is no reason to touch rows that may be outside the range. */
	if (!stage_has_changed(path->parent))
		return makeBoolConst(false, false);
	self->is_wider = true;
	return range_of_values(self, path, copied);
}

static Node *
range_of_paths(Descent *self)
{
	List *ranges = NIL;

	self->is_wider = false;
	foreach_ptr(Path, path, self->paths)
		ranges = list_append_unique(ranges, range_of_path(self, path));
	return list_length(ranges) == 1 ? linitial(ranges) : (Node *) make_orclause(ranges);
}

static bool
has_null(const Stage *stage, int index)
{
	NullTest *test = makeNode(NullTest);
	Query *search;

	test->arg = (Expr *) column_var(stage->desc, index);
	test->nulltesttype = IS_NULL;
	search = stage_search(stage, (Node *) test);
	query_limit_to_one(search);
	return query_run(search, NULL, sink_to_nowhere()) > 0;
}

/* The names of the range's columns in which the table has nulls. */
static List *
find_unfilled(const Stage *stage)
{
	const Bitmapset *columns = range_columns(stage->range);
	List *names = NIL;

	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		if (has_null(stage, number - 1))
			names = lappend(names, NameStr(TupleDescAttr(stage->desc, number - 1)->attname));
	}
	return names;
}

static void
count_row(TupleTableSlot *result, void *arg)
{
	const Count *count = arg;

	count->stage->from_above += checker_passes(count->checker, result, 1, false);
}

static void
count_rows(void *arg)
{
	Count *count = arg;
	const Dataset *dataset = count->stage->dataset;
	TupleDesc result = query_result_desc(count->plan->query);

	count->checker = checker_begin(dataset, count->plan->flow->name, result, CHECK_FILTER, NULL);
	reread_parents(count->stage, count->plan, true, (RowSink){count_row, count});
	checker_end(count->checker);
}

/* A changed query may fail on a row that is being replaced.  The count is then just too low. */
static void
try_to_count(void *count)
{
	(void) attempt(count_rows, count);
}

static bool
has_too_few(const Stage *stage)
{
	return (int64) query_run(stage_search(stage, stage->range), stage->environment,
							 sink_to_nowhere()) < stage->from_above;
}

/* Set the stage's range, is_wider and from_above.  Call as the role that gave the condition. */
void
descent_find_range(Stage *stage)
{
	Descent self = {stage};

	foreach_ptr(FlowPlan, plan, stage->flows)
	{
		foreach_ptr(Trace, trace, trace_streams(plan->query))
		{
			Path *path = palloc(sizeof(Path));

			*path = (Path){stage_parent(stage, trace->stream->relid), plan, trace};
			if (path->parent != NULL)
				self.paths = lappend(self.paths, path);
		}
		sources_act_for_flow(stage->dataset, plan->flow, NIL, try_to_count, &(Count){stage, plan});
	}
	stage->range = range_of_paths(&self);
	if (has_too_few(stage) && (self.unfilled = find_unfilled(stage)) != NIL)
		stage->range = range_of_paths(&self);
	if (self.is_wider && has_too_few(stage))
		stage->range = makeBoolConst(true, false);
	stage->is_wider = self.is_wider;
}
