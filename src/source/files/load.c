/*
 * Reading the rows of one file.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "growth/watch.h"
#include "source/files/conventions.h"
#include "source/files/load.h"
#include "source/files/new_fields.h"
#include "source/files/reject.h"
#include "source/source.h"

#define SHOWN_BYTES 100

/* The caller sets the sink.  The key is for report_begin_findings(). */
FileLoader *
loader_create(const FileCall *call, FileReport *report, const char *key)
{
	FileLoader *loader = palloc0(sizeof(FileLoader));

	loader->call = call;
	loader->report = report;
	loader->logs = table_logs_create();
	loader->findings = report ? report_begin_findings(report, key) : NULL;
	if (report != NULL && report->plan != NULL)
	{
		loader->findings->has_inferred_types =
			call->format.is_inferred && dataset_is_streaming(report->dataset);
		loader->findings->watch = new_fields_watch(report, call);
	}
	loader->decoder = decoder_create(&call->format, call->desc, call->unused);
	if (report != NULL || sources_active_flow() != NULL)
		conventions_load(loader->decoder->settler, report ? report->flow : sources_active_flow(),
						 call);
	return loader;
}

/* A loader for records that were loaded before.  It reports nothing, and stores nothing. */
FileLoader *
loader_for_rereading(const FileLoader *original, RowSink sink)
{
	FileLoader *loader = palloc(sizeof(FileLoader));

	*loader = (FileLoader){original->call, sink, original->sink_is_prompt, .is_rereading = true};
	loader->decoder =
		decoder_create(&loader->call->format, loader->call->desc, loader->call->unused);
	conventions_load(loader->decoder->settler, original->report->flow, loader->call);
	return loader;
}

static void
name_place(void *place)
{
	errcontext("%s", place_describe(*(const Place *) place));
}

static char *
show_record(const Record *record)
{
	const char *text = text_without_zeros(record->text, record->length);
	int length = pg_mbcliplen(text, (int) strlen(text), SHOWN_BYTES);

	return psprintf("%.*s%s", length, text, text[length] != '\0' ? "..." : "");
}

static void
note_misfit(FileLoader *loader, Finding *finding, const Record *record, Place place)
{
	if (finding->count++ > 0)
		return;
	if (record->flaw != NULL && loader->call->format.odd_lines != ODD_LINES_LOAD)
		finding->hint =
			"Such lines are not loaded as data.  If all lines are rows, set odd_lines => 'load'.  If the wrong line was taken for the header, set skip_rows.";
	findings_set_first(loader->findings, finding,
					   psprintf("The first is in %s, where %s: %s", place_describe(place),
								(char *) linitial(loader->decoder->misfits), show_record(record)));
}

static void
reject(FileLoader *loader, const Record *record, Place place)
{
	/* A snapshot without the row would delete its key. */
	if (loader->report->flow->kind == FLOW_SNAPSHOT && !record->is_no_row)
		PLACE_ERROR(place, ERRCODE_INVALID_TEXT_REPRESENTATION,
					(char *) linitial(loader->decoder->misfits),
					errdetail("The record is: %s", show_record(record)),
					errhint("A snapshot must be whole.  Mend the file or the schema, or %s.",
							record->flaw ? "set odd_lines => 'load'" : "keep " RESCUED_COLUMN));
	note_misfit(loader, &loader->findings->rejected, record, place);
	rejects_put(loader->findings->rejects, loader->decoder, record);
}

static void
note_rescued(FileLoader *loader, const Record *record, Place place)
{
	const Decoder *decoder = loader->decoder;
	Findings *findings = loader->findings;

	if (decoder->misfits != NIL)
		note_misfit(loader, &findings->rescued, record, place);
	else if (findings->unknown.count++ == 0)
		findings_set_first(
			findings, &findings->unknown,
			psprintf("The first is \"%s\", in %s.", decoder->unknown_field, place_describe(place)));
}

/* Does a record with a misfit go on as a row, with _rescued_data, rather than to quarantine? */
static bool
is_rescued(const FileLoader *loader, const Record *record)
{
	const FileReport *report = loader->report;

	if (!loader->call->keeps_rescued || report == NULL)
		return loader->call->keeps_rescued;

	/* A record with a flaw has no key by which a keyed flow could apply it. */
	if (record->flaw != NULL && loader->call->format.odd_lines != ODD_LINES_LOAD &&
		report->dataset->kind == DATASET_KEYED)
		return false;
	return !report->drops_rescued;
}

static void
load_record(FileLoader *loader, Record *record, Place place, LoadedFile *progress)
{
	Decoder *decoder = loader->decoder;
	const Watch *watch = loader->report != NULL ? loader->findings->watch : NULL;
	ErrorContextCallback callback = {error_context_stack, name_place, &place};

	decoder_decode(decoder, record);
	progress->records++;
	if (watch != NULL && (decoder->misfits != NIL || decoder->unknown_field != NULL))
		new_fields_see_record(loader, record);
	if (watch_has_news(watch))
		return;
	if (decoder->misfits != NIL && !is_rescued(loader, record))
	{
		progress->quarantined++;
		if (loader->report != NULL)
			reject(loader, record, place);
		return;
	}
	if (decoder->misfits != NIL || decoder->unknown_field != NULL)
	{
		progress->rescued++;
		if (loader->report != NULL)
			note_rescued(loader, record, place);
	}
	loader->bytes += record->length;
	if (loader->sink_is_prompt)
		error_context_stack = &callback;
	loader->sink.put(decoder->row, loader->sink.arg);
	error_context_stack = callback.previous;
}

static void
note_header(FileLoader *loader, const FileReader *reader, const char *file)
{
	Findings *findings = loader->findings;
	const char *column = reader->has_header ? decoder_find_missing(loader->decoder, reader) : NULL;

	if (column != NULL && findings->missing.count++ == 0)
		findings_set_first(
			findings, &findings->missing,
			psprintf("The first is file \"%s\", whose header lacks \"%s\".", file, column));
	if (reader->skipped_line > 0 && findings->skipped.count++ == 0)
		findings_set_first(
			findings, &findings->skipped,
			psprintf("The first is %s.", place_describe((Place){file, reader->skipped_line})));
}

/* Warn of each column that is declared as a number and has had amounts in several currencies. */
static void
warn_of_currencies(FileLoader *loader, const char *file)
{
	const Settler *settler = loader->decoder->settler;

	for (int i = 0; i < settler->count; i++)
	{
		const SettledColumn *column = &settler->columns[i];

		if (column->foreign.line != 0)
			report_warn(
				loader->report, "mixed currencies",
				psprintf("column \"%s\" has amounts in more than one currency", column->name),
				psprintf("It has had %s, and now has \"%s\" in %s.", column->currency,
						 column->foreign.text, place_describe((Place){file, column->foreign.line})),
				"Only the numbers are kept.  To keep the currencies, read it as text.");
	}
}

/* Is the last record that the progress counts beyond those that were loaded before? */
static bool
is_new(const LoadedFile *progress, const LoadedFile *done)
{
	if (progress->last_line != done->last_line)
		return progress->last_line > done->last_line;
	return progress->last_line_records > done->last_line_records;
}

/*
 * Give the sink the file's rows that come after the progress's last record, and bring the progress
 * up to date.  Call in a memory context for this file alone.
 */
void
loader_read(FileLoader *loader, FileSpan span, LoadedFile *progress)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	LoadedFile done = *progress;
	MemoryContext previous;
	FileReader *reader;
	Record *record;

	if (loader->report != NULL && loader->findings->watch != NULL)
		new_fields_see_file(loader, span);
	decoder_begin_file(loader->decoder, span.name);
	reader = reader_open(span, &loader->call->format, loader->decoder->matcher);
	settler_begin_file(loader->decoder->settler, span, reader);
	if (loader->report != NULL)
		note_header(loader, reader, span.name);
	progress->last_line = 0;
	previous = MemoryContextSwitchTo(row_context);
	for (; (record = reader_next(reader)) != NULL; MemoryContextReset(row_context))
	{
		/* One line may hold several records, as an array of JSON does. */
		progress->last_line_records =
			record->line == progress->last_line ? progress->last_line_records + 1 : 1;
		progress->last_line = record->line;
		progress->last_length = record->length;
		if (is_new(progress, &done))
			load_record(loader, record, (Place){span.name, record->line}, progress);
	}
	MemoryContextSwitchTo(previous);
	if (!loader->is_rereading)
		settler_end_file(loader->decoder->settler, done.last_line > 0);
	if (loader->report == NULL)
		return;
	conventions_store(loader->decoder->settler, loader->report->flow, loader->call);
	warn_of_currencies(loader, span.name);
	if (progress->records == 0 && (span.size == 0 || loader->call->format.skip_rows > 0))
		report_warn(
			loader->report, "file empty", psprintf("file \"%s\" has no rows", span.name), NULL,
			span.size == 0 ? "It will be read if it gains any." : "Check the option skip_rows.");
}
