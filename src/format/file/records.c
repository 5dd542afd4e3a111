/*
 * The records of a file, whatever its format.
 */
#include "postgres.h"

#include "format/file/records.h"

static bool
has_extension(const char *name, size_t length, const char *extension)
{
	size_t size = strlen(extension);

	return length >= size && pg_strncasecmp(name + length - size, extension, size) == 0;
}

/* As far as the options and a file's name tell. */
Format
format_of_name(const char *name, const FormatOptions *options)
{
	size_t length = strlen(name);

	if (options->format != FORMAT_UNKNOWN)
		return options->format;
	length -= has_extension(name, length, ".gz") ? strlen(".gz") : 0;
	if (has_extension(name, length, ".csv") || has_extension(name, length, ".tsv"))
		return FORMAT_CSV;
	return has_extension(name, length, "json") || has_extension(name, length, ".jsonl") ?
			   FORMAT_JSON :
			   FORMAT_UNKNOWN;
}

static bool
starts_like_json(const Text *text)
{
	const char *start = text_here(text) + strspn(text_here(text), " \t\n\r");
	const char *after = start + (*start == '[');

	after += strspn(after, " \t\n\r");
	return *after == '{' || (*start == '[' && *after == ']');
}

/* The matcher is NULL if the columns are not known.  Nothing needs closing. */
Records *
records_open(FileSpan span, const FormatOptions *options, const Matcher *matcher)
{
	Records *records = palloc0(sizeof(Records));
	Text *text = text_open(span, options->encoding);
	Format format = format_of_name(span.name, options);

	records->record = record_create();
	text_skip_lines(text, options->skip_rows);
	if (format == FORMAT_JSON || (format == FORMAT_UNKNOWN && starts_like_json(text)))
		records->objects = objects_open(text, options, matcher);
	else
		records->sheet = csv_reader_open(text, options, matcher, &records->record);
	return records;
}
