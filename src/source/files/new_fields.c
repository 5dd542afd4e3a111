/*
 * Showing a watch what files have that their call's columns do not take.
 */
#include "postgres.h"

#include "format/file/folders.h"
#include "format/file/reader.h"
#include "growth/watch.h"
#include "source/files/new_fields.h"
#include "util/compat.h"

/* If new columns are only to be told of, so many of a file's records that have any will do. */
#define RECORDS_TO_TELL 100

/* NULL if there is nothing to watch for.  The watch lasts as long as the report. */
Watch *
new_fields_watch(const FileReport *report, const FileCall *call)
{
	MemoryContext previous =
		MemoryContextSwitchTo(GetMemoryChunkContext(unconstify(FileReport *, report)));
	int width = call->desc->natts - FILE_COLUMNS;
	Watch *watch = watch_create(
		report->dataset, report->plan,
		(WatchedCall){READ_FILES, call->path, CreateTupleDescCopy(call->desc), width,
					  call->format.is_inferred ? 0 : width - call->added_count, &call->format});

	MemoryContextSwitchTo(previous);
	return watch;
}

static int
find_column(const FileLoader *loader, const char *name)
{
	return matcher_find(loader->decoder->matcher, name, (int) strlen(name));
}

static void
see_declared_columns(const FileLoader *loader, TupleDesc desc)
{
	const Matcher *matcher = loader->decoder->matcher;
	Watch *watch = loader->findings->watch;
	int *columns = palloc(sizeof(int) * (desc->natts + 1));
	int new_count = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(desc, i)->attname);

		columns[i] = find_column(loader, name);
		if (columns[i] < 0)
			columns[i] = matcher_find_without_accents(matcher, name, (int) strlen(name));
		new_count += columns[i] < 0;
	}
	if (new_count == desc->natts || !watch_has_room(watch, new_count))
		return;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		/* A column of nulls alone has no type yet. */
		if (column->atttypid != UNKNOWNOID)
			(void) watch_see_type(watch, NameStr(column->attname), columns[i], column->atttypid,
								  column->atttypmod);
	}
}

/* See a file's folders, and its columns if it declares them. */
void
new_fields_see_file(FileLoader *loader, FileSpan span)
{
	Watch *watch = loader->findings->watch;
	const FormatRoutine *format;

	loader->watched_count = 0;
	if (watch_adds_columns(watch) &&
		(format = file_format_detect(span, &loader->call->format))->infer != NULL)
		see_declared_columns(loader, format->infer(span, &loader->call->format));
	foreach_ptr(Field, field, folder_fields(span.name))
	{
		int column = find_column(loader, field->name);

		if (field->kind != FIELD_NULL && watch_has_room(watch, column < 0))
			watch_see_value(watch, field->name, column, field);
	}
}

static bool
has_value(const Field *field)
{
	return field->kind != FIELD_NULL && field->kind != FIELD_DATUM && !field_is_blank(field);
}

/* See a record that has just been decoded, and has a misfit or an unknown field. */
void
new_fields_see_record(FileLoader *loader, const Record *record)
{
	Watch *watch = loader->findings->watch;
	const bool *nulls = loader->decoder->row->tts_isnull;
	int new_count = 0;

	if (record->flaw != NULL ||
		(watch_adds_columns(watch) ? record->is_binary :
									 loader->watched_count++ >= RECORDS_TO_TELL))
		return;
	for (int i = 0; i < record->count; i++)
		new_count += record->fields[i].column < 0;

	/* A record that has none of the columns is of something else. */
	if (new_count == record->count || !watch_has_room(watch, new_count))
		return;
	for (int i = 0; i < record->count; i++)
	{
		const Field *field = &record->fields[i];

		if (has_value(field) && (field->column >= 0 ? nulls[field->column] : field->name != NULL))
			watch_see_value(watch, field->name, field->column, field);
	}
}
