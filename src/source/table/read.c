/*
 * Reading the new rows of tables from their change logs.
 *
 * A flow that has not started reads its tables whole instead, under the snapshot from which their
 * logs take over.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "flow/run.h"
#include "source/table/table.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"

#define TAKE_IN_BY_BACKFILL                                                                        \
	"To take in a correction, call dlt.backfill for the rows that it touched. "
#define START_OVER "To start over, refresh with full_refresh => true."
#define START_OVER_WITH_LOSS                                                                       \
	"To start over from the rows that are left, refresh with full_refresh => true and allow_loss => true."

typedef struct LogRead
{
	QueryInput *input;
	char op; /* of the changes that are new rows */
	int64 batch_id;
} LogRead;

static bool
has_deletes(const Backlog *backlog)
{
	return backlog->counts.deletes > 0 || (backlog->marks & (MARK_TRUNCATED | MARK_REMOVED));
}

/* Has a row that was in the table before the backlog been changed or removed, or may it have? */
bool
table_backlog_alters_rows(const Cursor *cursor)
{
	const Backlog *backlog = &cursor->backlog;

	return backlog->counts.updates > 0 || backlog->counts.purges > 0 || has_deletes(backlog) ||
		   (backlog->marks & (MARK_LOST | MARK_REPLACED));
}

/*
 * Has the table lost rows that its streams have read, or are about to?  An update that stops the
 * flow does not count: the row is still there, and starting over is how a correction gets in.
 */
bool
table_has_lost_rows(const Cursor *cursor, List *streams)
{
	const Backlog *backlog = &cursor->backlog;

	if (cursor->reader->has_loss || backlog->counts.purges > 0)
		return true;
	if (!cursor->reader->started)
		return false;
	foreach_ptr(Stream, stream, streams)
	{
		if (stream->relid == cursor->relid && stream->mode != STREAM_INSERTS)
			return table_backlog_alters_rows(cursor);
	}
	return has_deletes(backlog) || (backlog->marks & (MARK_LOST | MARK_REPLACED));
}

static const char *
describe_alteration(const Backlog *backlog)
{
	if (backlog->marks & MARK_TRUNCATED)
		return "truncated";
	return has_deletes(backlog) ? "deleted" : "updated";
}

/* Refuse a backlog that is incomplete, or that has changes which the stream cannot show. */
static void
check_backlog(const Dataset *dataset, const Stream *stream, const Cursor *cursor)
{
	const Backlog *backlog = &cursor->backlog;
	const char *name = relation_name(stream->relid);
	bool is_changes = stream->mode == STREAM_CHANGES;

	if (cursor_is_newer_than_snapshot(cursor))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("cannot start to stream %s from a snapshot older than the definition", name),
				errhint("Commit the definition first, or use READ COMMITTED."));
	if (!cursor->reader->started)
		return;
	if ((backlog->marks & MARK_LOST) || backlog->lacks_new_rows ||
		(is_changes && (backlog->lacks_old_rows || (backlog->marks & MARK_REMOVED))))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("some changes of %s were not captured", name),
				errhint(START_OVER_WITH_LOSS));
	if (!is_changes && (backlog->marks & MARK_RESET))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot stream %s, which has been reset", name), errhint(START_OVER));
	if (stream->mode == STREAM_INSERTS && (backlog->counts.updates > 0 || has_deletes(backlog)))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot stream %s, whose rows have been %s", name, describe_alteration(backlog)),
			errhint("%sTo ignore such changes, read STREAM(%s, skip_changes => true); to follow "
					"them, read CHANGES(%s). %s",
					dataset->kind == DATASET_APPEND ? TAKE_IN_BY_BACKFILL : "", name, name,
					has_deletes(backlog) ? START_OVER_WITH_LOSS : START_OVER));
}

/* A row's size is not at hand, so the first of each batch counts for all of them. */
static void
put_logged_row(const Change *change, void *arg)
{
	LogRead *read = arg;

	if (change->op != read->op)
		return;
	query_input_put(read->input, change->row,
					change->batch->id != read->batch_id ? change->batch->bytes : 0);
	read->batch_id = change->batch->id;
}

static void
put_table_row(TupleTableSlot *row, void *input)
{
	query_input_put(input, row, row->tts_tupleDescriptor->natts * (int64) sizeof(Datum));
}

static void
put_whole_table(QueryInput *input)
{
	List *columns = NIL;

	for (int i = 0; i < input->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(input->desc, i);

		columns = lappend(
			columns,
			pstrdup(column->attisdropped ? "NULL" : quote_identifier(NameStr(column->attname))));
	}
	(void) query_run_sql(psprintf("SELECT %s FROM %s", strings_join(columns, ", "),
								  relation_name(input->stream->relid)),
						 NULL, (RowSink){put_table_row, input});
}

/*
 * Have a spool take whole rows from the log, since they may be shown or set aside.  A column that
 * was retyped or filled after some of them were logged is hidden, or a replay would take it for
 * null.
 */
static void
widen_to_whole_rows(QueryInput *spool, Cursor *cursor)
{
	List *demanded = cursor->columns;

	cursor->columns = source_by_relid(cursor->relid)->columns;
	if (!cursor->reader->started && cursor->backlog.counts.purges == 0)
		return;
	foreach_ptr(LateColumn, late, cursor->late_columns)
	{
		int column = column_index(spool->desc, late->name);

		if (column < 0 || late->value != NULL || strings_contain(demanded, late->name) ||
			cursor->backlog.first_with_rows > late->last_batch)
			continue;
		TupleDescAttr(spool->desc, column)->attisdropped = true;
		populate_compact_attribute(spool->desc, column);
	}
}

/* The query is fastest on the table itself, unless someone has to see each row first. */
static void
read_whole_table(QueryInput *input)
{
	if (input->query->is_spool || input->gate != NULL)
		put_whole_table(input);
	else
		input->reads_table = true;
}

static void
read_new_rows(QueryInput *input, Cursor *cursor)
{
	if (input->query->is_spool)
		widen_to_whole_rows(input, cursor);
	if (cursor->reader->started)
	{
		cursor_read(cursor, put_logged_row, &(LogRead){input, OP_INSERT});

		/* Only a target that ignores the events which it has seen gets past a swap. */
		if (cursor->backlog.marks & MARK_REPLACED)
			put_whole_table(input);
		return;
	}

	/* Rows that were purged before the stream started are rows that it had yet to read. */
	if (cursor->backlog.counts.purges > 0)
		cursor_read(cursor, put_logged_row, &(LogRead){input, OP_PURGE});
	read_whole_table(input);
}

void
table_source_read(SourceScan *scan, StreamQuery *query)
{
	List *cursors = scan->run->cursors;

	foreach_ptr(Stream, stream, scan->plan->streams)
		check_backlog(scan->run->dataset, stream, cursor_of(cursors, stream->relid));
	stream_query_read_changes(query, cursors, false);
	foreach_ptr(QueryInput, input, query->inputs)
	{
		const Stream *stream = input->stream;

		if (stream->source == &table_source && stream->mode != STREAM_CHANGES && !input->is_skipped)
			read_new_rows(input, cursor_of(cursors, stream->relid));
	}
	foreach_ptr(Cursor, cursor, cursors)
		cursor->reader->has_loss = table_has_lost_rows(cursor, scan->plan->streams);
}

/* The caller has seen to it that no row of the table waits for the flow. */
void
table_source_reread(const Dataset *dataset, const struct FlowPlan *plan, QueryInput *input)
{
	read_whole_table(input);
}
