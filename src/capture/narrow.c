/*
 * Which columns of a change a source's views need.
 *
 * A plain stream reads whole new rows but only counts updates and deletes, so those are logged for
 * views alone.  An update is logged with the columns of the views that read something it changed.
 * To any other view its old and new row then look the same, and its cursor passes over them.
 */
#include "postgres.h"

#include "capture/narrow.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/row.h"

/* The names of the columns that each view or route reads. */
static List *
columns_of_views(const Source *source)
{
	List *lists = NIL;

	/* Another version's readers cannot be asked, and all logged columns are right for any. */
	if (!extension_is_current())
		return list_make1(source->columns);
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		if (reader->needs & NEED_DELTAS)
			lists = lappend(lists, reader->columns);
	}
	return lists;
}

/*
 * Work out which columns each view reads, for a source that has views and no reader of CHANGES.
 * The result is in the given context.
 */
Narrowing *
narrow_prepare(const Source *source, TupleDesc desc, MemoryContext context)
{
	List *views = columns_of_views(source);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Narrowing *narrowing = palloc0(sizeof(Narrowing));
	int read_count = 0;

	narrowing->column_count = desc->natts;
	narrowing->read_by_any = palloc0(sizeof(bool) * desc->natts);
	narrowing->wanted = palloc(sizeof(bool) * desc->natts);
	foreach_ptr(List, names, views)
	{
		List *set = NIL;

		foreach_ptr(char, name, names)
		{
			int index = column_index(desc, name);

			if (index < 0 || !strings_contain(source->columns, name))
				continue;
			set = lappend_int(set, index);
			read_count += !narrowing->read_by_any[index];
			narrowing->read_by_any[index] = true;
			narrowing->column_limit = Max(narrowing->column_limit, index + 1);
		}
		list_sort(set, list_int_cmp);
		if (set != NIL)
			narrowing->column_sets = list_append_unique(narrowing->column_sets, set);
	}
	if (read_count == list_length(source->columns))
		narrowing->read_by_any = NULL;
	narrowing->omits_others =
		source->needs != NEED_DELTAS || list_length(narrowing->column_sets) > 1;
	MemoryContextSwitchTo(previous);
	return narrowing;
}

static bool
has_changed(List *set, const TupleTableSlot *old_row, const TupleTableSlot *new_row)
{
	foreach_int(index, set)
	{
		if (!narrow_is_same(old_row, new_row, index))
			return true;
	}
	return false;
}

/*
 * Return whether an update affects any view.  If so, *wanted tells which columns to log, until the
 * next call; NULL stands for all.
 */
bool
narrow_update(Narrowing *narrowing, TupleTableSlot *old_row, TupleTableSlot *new_row,
			  const bool **wanted)
{
	int affected = 0;

	slot_getsomeattrs(old_row, narrowing->column_limit);
	slot_getsomeattrs(new_row, narrowing->column_limit);
	memset(narrowing->wanted, 0, sizeof(bool) * narrowing->column_count);
	foreach_ptr(List, set, narrowing->column_sets)
	{
		if (!has_changed(set, old_row, new_row))
			continue;
		affected++;
		foreach_int(index, set)
			narrowing->wanted[index] = true;
	}
	if (affected == list_length(narrowing->column_sets))
		*wanted = narrowing->read_by_any;
	else
		*wanted = narrowing->wanted;
	return affected > 0;
}
