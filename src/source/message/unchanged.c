/*
 * What a query makes of the values that Debezium leaves out of an update.
 *
 * PostgreSQL does not log a large value that an update left alone.  Its column is then null in the
 * message's row, and _unchanged names it.  Whatever is computed from such columns alone is itself
 * unchanged.  Whatever also depends on something else cannot be computed, and is refused.
 *
 * Few columns ever come that way, so a query is refused only when one does.  The error's SQLSTATE
 * blames the definition and not the message, so the flow keeps its position.
 */
#include "postgres.h"

#include "source/message/unchanged.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"

#define USE_A_VIEW                                                                                 \
	"Keep the column as it is with dlt.apply_changes, and do the rest in a materialized view; or " \
	"give the source table REPLICA IDENTITY FULL."

/* The stream's columns that a value of _unchanged names.  That is 0 for a null. */
Bitmapset *
unchanged_columns(const MessageStream *stream, Datum names)
{
	Bitmapset *columns = NULL;

	if (names == (Datum) 0)
		return NULL;
	foreach_ptr(char, name, strings_from_array(names))
	{
		int column = name != NULL ? column_index(stream->desc, name) : -1;

		if (column >= 0)
			columns = bms_add_member(columns, column);
	}
	return columns;
}

/* The columns are those that the phrase depends on. */
static void
refuse(const Way *way, const Bitmapset *columns, const Bitmapset *unchanged, const char *phrase,
	   const char *target)
{
	int column = bms_next_member(bms_intersect(columns, unchanged), -1);

	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the query of %s needs the value of \"%s\", which a message leaves out as "
				   "unchanged",
				   target, NameStr(TupleDescAttr(way->stream->desc, column)->attname)),
			errdetail("%s depends on it.", phrase), errhint(USE_A_VIEW));
}

/*
 * Does a condition test unchanged columns?  Its outcome is then what it was for the row's last
 * message.  One whose outcome might differ is refused, and so is a join that reads such a column.
 */
bool
unchanged_is_tested(const Way *way, const Bitmapset *unchanged, const char *target)
{
	bool is_tested = false;

	if (way_misreads(way, way->trace->join_columns, unchanged))
		refuse(way, way->trace->join_columns, unchanged, "A join", target);
	foreach_ptr(Condition, condition, way->conditions)
	{
		if (!way_misreads(way, condition->columns, unchanged))
			continue;
		if (condition->state == NULL || !bms_is_subset(condition->columns, unchanged))
			refuse(way, condition->columns, unchanged, "A condition", target);
		is_tested = true;
	}
	return is_tested;
}

/* For a caller that cannot go by the outcome for the row's last message. */
void
unchanged_refuse_test(const Way *way, const Bitmapset *unchanged, const char *target)
{
	foreach_ptr(Condition, condition, way->conditions)
	{
		if (way_misreads(way, condition->columns, unchanged))
			refuse(way, condition->columns, unchanged, "A condition", target);
	}
}

static void
refuse_output(const Way *way, int output, const Bitmapset *unchanged, const char *target)
{
	refuse(way, way->output_columns[output], unchanged,
		   psprintf("Column \"%s\"", NameStr(TupleDescAttr(way->result, output)->attname)), target);
}

/* Is each of these columns of the result either given by the message or itself unchanged? */
bool
unchanged_can_be_kept(const Way *way, const Bitmapset *unchanged, const Bitmapset *outputs)
{
	for (int i = -1; (i = bms_next_member(outputs, i)) >= 0;)
	{
		if (way_misreads(way, way->output_columns[i], unchanged) &&
			!(bms_is_subset(way->output_columns[i], unchanged) &&
			  trace_is_known(list_nth(way->trace->outputs, i))))
			return false;
	}
	return true;
}

static Bitmapset *
outputs_by_way(const Way *way, const Bitmapset *unchanged, const Bitmapset *needed,
			   const char *target)
{
	Bitmapset *outputs = NULL;

	for (int i = 0; i < way->result->natts; i++)
	{
		if (!way_misreads(way, way->output_columns[i], unchanged))
			continue;
		if (bms_is_member(i, needed) &&
			!unchanged_can_be_kept(way, unchanged, bms_make_singleton(i)))
			refuse_output(way, i, unchanged, target);
		outputs = bms_add_member(outputs, i);
	}
	return outputs;
}

/*
 * The columns of the query's result that mean nothing for a message with these unchanged columns.
 * Any of them that is needed is unchanged too, or else is refused.
 */
Bitmapset *
unchanged_outputs(List *ways, const Bitmapset *unchanged, const Bitmapset *needed,
				  const char *target)
{
	const Way *first = linitial(ways);
	Bitmapset *outputs = outputs_by_way(first, unchanged, needed, target);

	/* A row does not tell which way it came, so they must agree. */
	for (int i = 1; i < list_length(ways); i++)
	{
		const Way *other = list_nth(ways, i);
		const Bitmapset *others = outputs_by_way(other, unchanged, needed, target);

		if (bms_nonempty_difference(outputs, others))
			refuse_output(first, bms_next_member(bms_difference(outputs, others), -1), unchanged,
						  target);
		if (bms_nonempty_difference(others, outputs))
			refuse_output(other, bms_next_member(bms_difference(others, outputs), -1), unchanged,
						  target);
	}
	return outputs;
}
