/*
 * Appending messages that leave values out as unchanged.
 *
 * A streaming table has no earlier row to take such a value from.  It stores a null, and its column
 * _unchanged must tell that from a real one, under the name that the table has for the column.  A
 * query that would store the null without that, or filter by it, is refused.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "replica/omissions.h"
#include "source/message/unchanged.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/row.h"
#include "util/walk.h"

struct Omissions
{
	const Dataset *dataset;
	TupleDesc result;
	int own_column; /* the query's _unchanged, or -1 */
	int carried;	/* the stream's */
	TupleTableSlot *row;

	/* The stream being read; NULL for one of another kind. */
	const MessageStream *stream;
	List *ways;
};

bool
omissions_may_come(const FlowPlan *plan)
{
	foreach_ptr(MessageStream, stream, plan->messages)
	{
		if (stream->columns[ADDED_UNCHANGED] >= 0)
			return true;
	}
	return false;
}

/* The query is a copy of the flow's, and is given another column. */
Omissions *
omissions_begin(const Dataset *dataset, const FlowPlan *plan, Query *query)
{
	Omissions *self = palloc0(sizeof(Omissions));

	self->dataset = dataset;
	self->result = query_result_desc(plan->query);
	self->own_column = column_index(self->result, UNCHANGED_COLUMN);
	if (self->own_column >= 0 &&
		TupleDescAttr(self->result, self->own_column)->atttypid != TEXTARRAYOID)
		self->own_column = -1;
	self->carried = messages_carry(query, plan->messages, ADDED_UNCHANGED);
	self->row = MakeSingleTupleTableSlot(self->result, &TTSOpsVirtual);
	return self;
}

static bool
admit(TupleTableSlot *message, void *arg)
{
	Omissions *self = arg;
	const Bitmapset *unchanged;

	slot_getallattrs(message);
	unchanged =
		unchanged_columns(self->stream, message_field(self->stream, message, ADDED_UNCHANGED));
	if (unchanged == NULL)
		return true;
	foreach_ptr(Way, way, self->ways)
	{
		if (!way_rejects(way, message, unchanged) &&
			unchanged_is_tested(way, unchanged, self->dataset->name))
			unchanged_refuse_test(way, unchanged, self->dataset->name);
	}
	return true;
}

/* The query input is to be given the rows of this stream. */
void
omissions_watch(Omissions *self, const MessageStream *stream, QueryInput *query_input)
{
	self->stream = stream;
	self->ways = ways_create(stream, self->result);
	query_input_set_gate(query_input, admit, self);
}

static char *
name_of(TupleDesc desc, int column)
{
	return NameStr(TupleDescAttr(desc, column)->attname);
}

/* Name the outputs in the place of each unchanged column, or that column if the table lacks it. */
static void
set_names(Omissions *self, const Bitmapset *outputs, const Bitmapset *unchanged)
{
	const Way *way = linitial(self->ways);
	const Bitmapset *stored = way_columns(way, outputs);
	List *names = NIL;

	for (int column = -1; (column = bms_next_member(unchanged, column)) >= 0;)
	{
		const char *name = name_of(self->stream->desc, column);

		if (!bms_is_member(column, stored) && column_index(self->result, name) < 0)
			names = strings_add(names, name);
		for (int i = -1; (i = bms_next_member(outputs, i)) >= 0;)
		{
			if (!bms_is_member(column, way->output_columns[i]))
				continue;
			self->row->tts_isnull[i] = true;
			names = strings_add(names, name_of(self->result, i));
		}
	}
	self->row->tts_values[self->own_column] = strings_to_array(names);
	self->row->tts_isnull[self->own_column] = names == NIL;
}

/* A row of the query as it is to be stored.  Call in a short-lived memory context. */
TupleTableSlot *
omissions_mark(Omissions *self, TupleTableSlot *result)
{
	bool is_null = true;
	Datum names = self->stream ? slot_getattr(result, self->carried + 1, &is_null) : (Datum) 0;
	const Bitmapset *unchanged;
	const Bitmapset *outputs;

	if (is_null)
		return result;
	unchanged = unchanged_columns(self->stream, names);
	outputs =
		unchanged_outputs(self->ways, unchanged, bms_add_range(NULL, 0, self->result->natts - 1),
						  self->dataset->name);
	if (self->own_column < 0 && outputs != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot append a message to %s without its " UNCHANGED_COLUMN,
					   self->dataset->name),
				errdetail("It leaves \"%s\" out as unchanged, which would look like a null.",
						  name_of(self->result, bms_next_member(outputs, -1))),
				errhint("Select " UNCHANGED_COLUMN " too. To keep a copy of the table, use "
						"dlt.apply_changes."));
	if (self->own_column < 0)
		return result;
	row_store(self->row, result, self->result->natts);
	set_names(self, outputs, unchanged);
	return self->row;
}
