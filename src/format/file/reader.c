/*
 * The records of a file, whatever its format.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "utils/hsearch.h"

#include "format/file/reader.h"
#include "format/file/text.h"

/* The format for a value of read_files' option format, or an error. */
const FormatRoutine *
file_format_by_name(const char *name)
{
	const FormatRoutine *format = format_by_name(name);

	if (format == NULL || !format_is_for_files(format))
		option_refuse("format", name,
					  psprintf("Use %s.  A file of text may be gzipped.",
							   format_list_names(format_is_for_files)));
	return format;
}

/* The format that the option or else the file's name gives, or NULL. */
const FormatRoutine *
file_format_stated(const char *name, const FormatOptions *options)
{
	return options->format != NULL ? options->format : format_by_extension(name);
}

/* Could this file be cut off within its last record, and still be read without an error? */
bool
file_may_hide_truncation(const char *name, const FormatOptions *options)
{
	const FormatRoutine *format = file_format_stated(name, options);

	return format == NULL || format->hides_truncation;
}

/* Find a file's format, in the order that FormatRoutine describes. */
const FormatRoutine *
file_format_detect(FileSpan span, const FormatOptions *options)
{
	const FormatRoutine *format = file_format_stated(span.name, options);
	const Text *text;

	if (format != NULL)
		return format;
	for (int i = 0; all_formats[i] != NULL; i++)
	{
		if (all_formats[i]->signature != NULL && span_starts_with(span, all_formats[i]->signature))
			return all_formats[i];
	}
	text = text_open(span, options);
	for (int i = 0; all_formats[i] != NULL; i++)
	{
		if (all_formats[i]->recognize_text != NULL &&
			all_formats[i]->recognize_text(text_here(text)))
			return all_formats[i];
		if (all_formats[i]->is_default)
			format = all_formats[i];
	}
	Assert(format != NULL);
	return format;
}

/* The matcher is NULL if the columns are not known.  Resetting the memory context closes it. */
FileReader *
reader_open(FileSpan span, const FormatOptions *options, const Matcher *matcher)
{
	const FormatRoutine *format = file_format_detect(span, options);
	FileReader *reader = format->open(span, options, matcher);

	reader->format = format;
	return reader;
}

/* Call a second "amount" "amount_2", or the first such name that the header does not have. */
void
reader_rename_repeats(const FileReader *reader)
{
	typedef struct
	{
		char key[NAMEDATALEN];
		int uses;
	} Name;
	HASHCTL control = {.keysize = NAMEDATALEN,
					   .entrysize = sizeof(Name),
					   .hcxt = CurrentMemoryContext};
	HTAB *names =
		hash_create("dlt header", reader->width, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	Name **repeated = palloc0(sizeof(Name *) * reader->width);
	bool is_taken;

	for (int i = 0; i < reader->width; i++)
	{
		const char *name = reader->header[i].name;
		const char *key = name ? field_key(name, (int) strlen(name)) : "";
		Name *entry = hash_search(names, key, HASH_ENTER, &is_taken);

		entry->uses = 1;
		repeated[i] = is_taken && *key != '\0' ? entry : NULL;
	}
	for (int i = 0; i < reader->width; i++)
	{
		const char *original = reader->header[i].name;
		const char *name;

		if (repeated[i] == NULL)
			continue;
		do
		{
			CHECK_FOR_INTERRUPTS();
			name = psprintf("%s_%d", original, ++repeated[i]->uses);
			(void) hash_search(names, field_key(name, (int) strlen(name)), HASH_ENTER, &is_taken);
		} while (is_taken);
		reader->header[i].name = name;
	}
	hash_destroy(names);
}

/* Set the column of each field of the header.  Returns false if no field has a column. */
bool
reader_match_header(const FileReader *reader, const Matcher *matcher, const char *file)
{
	Place place = {file, reader->header_line};
	Bitmapset *matched = NULL;

	for (int i = 0; i < reader->width; i++)
	{
		Field *field = &reader->header[i];
		const char *name = field->name ? field->name : psprintf("column_%d", i + 1);

		field->column = matcher_find(matcher, name, (int) strlen(name));
		if (field->column >= 0 && bms_is_member(field->column, matched))
			PLACE_ERROR(
				place, ERRCODE_DUPLICATE_COLUMN, psprintf("the header has \"%s\" twice", name),
				errhint("Rename one, or match by position with header => false and skip_rows."));
		if (field->column >= 0)
			matched = bms_add_member(matched, field->column);
	}

	/* A field that differs from a column by accents gets it only if no other field has it. */
	for (int i = 0; i < reader->width; i++)
	{
		Field *field = &reader->header[i];
		int column = -1;

		if (field->column < 0 && field->name != NULL)
			column = matcher_find_without_accents(matcher, field->name, (int) strlen(field->name));
		if (column >= 0 && !bms_is_member(column, matched))
		{
			field->column = column;
			matched = bms_add_member(matched, column);
		}
	}
	return matched != NULL;
}
