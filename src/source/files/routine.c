/*
 * Files as a source.
 *
 * A flow's position is an entry for each file that it has loaded; see new_files.c.  What a run
 * finds amiss goes into the scan's report, whether the files are streamed or read whole.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/builtins.h"

#include "catalog/convention.h"
#include "catalog/definition.h"
#include "cdc/options.h"
#include "flow/failed_row.h"
#include "flow/replay.h"
#include "flow/run.h"
#include "growth/watch.h"
#include "pipeline/pending.h"
#include "source/call/schema.h"
#include "source/files/conventions.h"
#include "source/files/new_files.h"
#include "source/files/reread.h"
#include "source/files/retract.h"
#include "source/files/rewrite.h"
#include "source/files/routine.h"
#include "source/files/volume.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/role.h"
#include "util/settings.h"
#include "util/walk.h"

/* About how much a continuous update takes into one transaction. */
#define BATCH_FILE_BYTES (INT64CONST(64) * 1024 * 1024)

#define MONITORING_TIMEOUT_MS 5000

typedef struct FileScanState
{
	FileReport *report;
	NewFiles *new_files; /* NULL if the flow streams no files */
} FileScanState;

/* Where one stream's rows go. */
typedef struct FileInput
{
	FileLoader *loader;
	QueryInput *input;
} FileInput;

static bool
call_is_stream(const FuncExpr *call)
{
	return DatumGetBool(list_nth_node(Const, call->args, ARG_IS_STREAM)->constvalue);
}

static void
unstream_call(FuncExpr *call)
{
	list_nth_node(Const, call->args, ARG_IS_STREAM)->constvalue = BoolGetDatum(false);
}

static void *
read_call(Query *level, int rtindex)
{
	return file_call_of_entry(level, rtindex);
}

static void
plan_flow(FlowPlan *plan, const SourcePlan *source, const Dataset *dataset)
{
	foreach_ptr(FileCall, call, source->calls)
		volume_require_usage(call->pattern->volume, dataset->owner);
}

static void
drop_position(const Flow *flow)
{
	file_forget_all(flow->id);
	convention_forget_all(flow->id);
}

/* Do the column lists of apply_changes leave out a _rescued_data that its query gives? */
static bool
drops_rescued(const FlowPlan *plan)
{
	TupleDesc source = query_result_desc(plan->query);

	return column_index(source, RESCUED_COLUMN) >= 0 &&
		   column_index(options_kept_desc(plan->flow, source), RESCUED_COLUMN) < 0;
}

static void
find_new_files(SourceScan *scan)
{
	FileScanState *state = scan->state;

	state->new_files =
		new_files_find(state->report, scan->plan->streams, retract_cut_row, scan->run);
	if (scan->run->update->is_continuous)
		state->new_files->most_bytes = BATCH_FILE_BYTES;
}

static void
begin(SourceScan *scan)
{
	const FlowRun *run = scan->run;
	FileScanState *state = palloc0(sizeof(FileScanState));

	scan->state = state;
	state->report = report_create(run->update, run->dataset, run->plan->flow);
	state->report->plan = run->plan;
	state->report->drops_rescued = drops_rescued(run->plan);
	if (scan->plan->streams != NIL)
		find_new_files(scan);
}

/* The report of the flow that is being refreshed, or NULL. */
FileReport *
files_active_report(void)
{
	const SourceScan *scan = sources_active_scan(&file_source);

	return scan != NULL ? ((FileScanState *) scan->state)->report : NULL;
}

/*
 * The executor tells a call nothing of the query around it.  So return the columns that no such
 * call in the flow that is being refreshed needs.
 */
Bitmapset *
files_find_unused(const FileCall *call)
{
	const SourceScan *scan = sources_active_scan(&file_source);
	Bitmapset *unused = NULL;
	bool is_first = true;

	if (scan == NULL)
		return NULL;
	foreach_ptr(FileCall, other, scan->plan->calls)
	{
		if (other->is_stream || strcmp(other->path, call->path) != 0 ||
			other->desc->natts != call->desc->natts)
			continue;
		unused = is_first ? bms_copy(other->unused) : bms_int_members(unused, other->unused);
		is_first = false;
	}
	return unused;
}

static bool
has_news(const SourceScan *scan)
{
	const FileScanState *state = scan->state;

	return state->new_files != NULL && new_files_have_news(state->new_files);
}

static void
put_row(TupleTableSlot *row, void *arg)
{
	const FileInput *file = arg;

	query_input_put(file->input, row, file->loader->bytes);
	file->loader->bytes = 0;
}

static void
read_files(SourceScan *scan, StreamQuery *query)
{
	NewFiles *new_files = ((FileScanState *) scan->state)->new_files;

	foreach_ptr(FileLoader, loader, new_files->loaders)
	{
		FileInput *file = palloc(sizeof(FileInput));

		*file = (FileInput){loader,
							stream_query_input(query, &file_source, foreach_current_index(loader))};
		loader->sink = (RowSink){put_row, file};
		loader->sink_is_prompt = query->row_by_row != NULL;
	}
	new_files_load(new_files);
	foreach_ptr(FileLoader, loader, new_files->loaders)
		watch_interrupt(loader->findings->watch);
}

/* The entries of the files that were read have been rolled back, so those are new again. */
static void
rewind_files(SourceScan *scan)
{
	const FileScanState *state = scan->state;

	if (state->new_files == NULL)
		return;
	new_files_free(state->new_files);
	find_new_files(scan);
}

static void
reread(const Dataset *dataset, const FlowPlan *plan, QueryInput *input)
{
	List *calls = sources_streams_of(plan->sources, &file_source);
	FileInput file = {loader_create(list_nth(calls, input->stream->number), NULL, NULL), input};

	file.loader->sink = (RowSink){put_row, &file};
	file.loader->sink_is_prompt = input->query->row_by_row != NULL;
	files_reread(file.loader, plan->flow->id, dataset->owner);
}

static void
advance(SourceScan *scan, bool has_run)
{
	const FileScanState *state = scan->state;
	Tally *tally = scan->run->tally;
	int64 rejected;

	if (state->new_files != NULL)
	{
		tally->has_more |= state->new_files->has_more;
		new_files_free(state->new_files);
	}
	rejected = report_finish(state->report);
	tally->rows_in += rejected;
	tally->dropped += rejected;
}

static char *
locate_row(const SourceScan *scan, int stream, TupleTableSlot *row, char **key)
{
	const Datum *added = row->tts_values + row->tts_tupleDescriptor->natts - FILE_COLUMNS;

	*key = psprintf("%d", stream);
	return psprintf("%s:" INT64_FORMAT, TextDatumGetCString(added[FILE_NAME]),
					DatumGetInt64(added[FILE_LINE]));
}

/* An entry is either a row on which the flow failed, or a record that did not fit its columns. */
static bool
replay_entry(Replay *replay, const SourcePlan *source, Quarantined *entry)
{
	const char *failed_key = failed_row_key(entry, &file_source);
	const char *key = failed_key != NULL ? failed_key : reject_stream_key(entry);
	int stream = key != NULL ? reject_find_stream(entry, key, source->streams) : -1;
	const FileCall *call;
	TupleTableSlot *row;

	if (stream < 0)
		return false;
	if (failed_key != NULL)
		return replay_try_row(replay, &file_source, stream, NULL, entry);
	call = list_nth(source->streams, stream);
	row = reject_decode(entry, call, call->keeps_rescued && !drops_rescued(replay->plan));
	if (row == NULL)
		return false;
	if (call->quarantines)
		return replay_try_row(replay, &file_source, stream, row, entry);
	replay_put_row(replay, &file_source, stream, row);
	return true;
}

static char *
find_loss(const Dataset *dataset, List *flows, List *emptied_ids)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		char *loss = new_files_find_loss(dataset, plan->flow,
										 sources_streams_of(plan->sources, &file_source));

		if (loss != NULL)
			return loss;
	}
	return NULL;
}

static void
find_waiting_files(Pending *pending, const Dataset *dataset, const Flow *flow, List *calls)
{
	TimestampTz oldest;

	/* Monitoring must not wait out an outage.  The setting goes back with our subtransaction. */
	guc_override("dlt.bucket_timeout",
				 psprintf("%d", Min(dlt_bucket_timeout, MONITORING_TIMEOUT_MS)));
	if (new_files_are_waiting(dataset, flow, calls, &oldest, &pending->obstacle))
	{
		pending->has_work = pending->is_uncounted = true;
		pending_note_time(pending, oldest);
	}
}

/* The memo lists the volumes that did not answer, so that many datasets wait for each only once. */
static void
find_pending(Pending *pending, const Dataset *dataset, const FlowPlan *plan,
			 const SourcePlan *source, SourceMemos *memos)
{
	List **unreachable = (List **) sources_memo(memos, &file_source);
	List *names = NIL;
	const char *volumes;

	if (source->streams == NIL)
		return;

	/* A standby's folder need not be the primary's. */
	if (RecoveryInProgress())
	{
		pending->is_uncertain = pending->is_uncounted = true;
		return;
	}
	foreach_ptr(FileCall, call, source->streams)
		names = strings_add(names, call->pattern->volume);
	volumes = strings_join(names, "\" or \"");
	if (strings_contain(*unreachable, volumes))
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not reach volume \"%s\"", volumes));
	PG_TRY();
	{
		find_waiting_files(pending, dataset, plan->flow, source->streams);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memos->context);
		if (geterrcode() == ERRCODE_CONNECTION_FAILURE)
			*unreachable = lappend(*unreachable, pstrdup(volumes));
		PG_RE_THROW();
	}
	PG_END_TRY();
}

static void
explain_call(StringInfo out, const FileCall *call, const Flow *flow)
{
	appendStringInfo(out, "\n  reads %s files of %s%s", call->is_stream ? "new" : "all", call->path,
					 call->quarantines ? ", and quarantines the rows that fail" : "");
	if (flow != NULL)
		conventions_explain(out, flow, call);
	schema_explain(out, call->desc, call->desc->natts - FILE_COLUMNS);
}

static void
explain(StringInfo out, const SourcePlan *source, const Flow *flow)
{
	foreach_ptr(FileCall, call, source->streams)
		explain_call(out, call, flow);
	foreach_ptr(FileCall, call, source->calls)
	{
		if (!call->is_stream)
			explain_call(out, call, flow);
	}
}

static List *
describe_calls(List *calls)
{
	List *inputs = NIL;

	foreach_ptr(FileCall, call, calls)
	{
		SourceInput *input = palloc(sizeof(SourceInput));

		*input = (SourceInput){call->path, call->pattern->volume, call->is_stream,
							   call->is_stream ? "new files" : "files",
							   psprintf("%s" READ_FILES "(%s)", call->is_stream ? "STREAM " : "",
										quote_literal_cstr(call->path))};
		inputs = lappend(inputs, input);
	}
	return inputs;
}

static List *
list_inputs(const Flow *flow)
{
	/* Loading a definition locks its tables, so first ask its dependencies. */
	if (!definition_calls(flow->definition, internal_function(READ_FILES)))
		return NIL;
	return describe_calls(sources_find_calls(&file_source, definition_load(flow->definition)));
}

static bool
inputs_overlap(const char *a, const char *b)
{
	return patterns_overlap(pattern_parse(a), pattern_parse(b));
}

const SourceRoutine file_source = {
	.name = "files",
	.function = READ_FILES,
	.needs_polling = true,
	.rewrite_call = rewrite_read_files,
	.end_analysis = rewrite_note_rescued,
	.call_is_stream = call_is_stream,
	.read_call = read_call,
	.unstream_call = unstream_call,
	.plan = plan_flow,
	.drop = drop_position,
	.begin = begin,
	.has_news = has_news,
	.read = read_files,
	.rewind = rewind_files,
	.advance = advance,
	.reread = reread,
	.forget = file_forget_all,
	.locate_row = locate_row,
	.replay = replay_entry,
	.find_loss = find_loss,
	.find_pending = find_pending,
	.explain = explain,
	.list_inputs = list_inputs,
	.describe_calls = describe_calls,
	.inputs_overlap = inputs_overlap,
};
