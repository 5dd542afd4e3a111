/*
 * The interface between a format and the sources that read it.
 *
 * A format is a FormatRoutine, as a foreign data wrapper is an FdwRoutine.  It lives in a folder of
 * its own, and has one line in formats.c.  It splits its input into records of fields.  Converting
 * those to the columns' types, rescuing, quarantine and positions are the same for all formats.
 */
#ifndef DLT_FORMAT_FORMAT_H
#define DLT_FORMAT_FORMAT_H

#include "access/tupdesc.h"

#include "format/span.h"
#include "format/value/matcher.h"
#include "format/value/record.h"

typedef struct FormatRoutine FormatRoutine;

/* A file that is being read.  A format's own state is a struct that starts with this one. */
typedef struct FileReader
{
	const FormatRoutine *format; /* reader_open() sets it */
	Record record;				 /* the current one */

	/* For a file that names its fields once, in a header or a footer, and not in each record. */
	bool has_header;
	Field *header; /* the name and the column of each field; see reader_match_header() */
	int width;	   /* up to the last field that has a name */
	int64 header_line;
	int64 skipped_line; /* the first line above the header that has several values, or 0 */
} FileReader;

/* Only the name is required.  A format that files can have also needs open and next. */
struct FormatRoutine
{
	const char *name; /* the value of the option format */

	/*
	 * Without the option, a file's format is found by the end of its name, less any ".gz", then by
	 * its first bytes, and then by its first text.  Failing all that it is the default format.
	 */
	const char *extensions[4];
	const char *signature;
	bool (*recognize_text)(const char *text);
	bool is_default;

	/* Can a file that is cut off within its last record pass for a whole one, as CSV can? */
	bool hides_truncation;

	/* Do Delta Lake and its like keep their tables in such files? */
	bool may_have_table_log;

	/*
	 * Return the columns that a file declares, with UNKNOWNOID for one whose type it does not.
	 * Without this, they are inferred from its values.
	 */
	TupleDesc (*infer)(FileSpan span, const FormatOptions *options);

	/*
	 * Begin to read a file.  The matcher has the wanted columns, and is NULL while they are being
	 * inferred.  There is no call to close the file, which may be left half read: allocate in the
	 * current memory context, and release anything else in a reset callback of that context.
	 */
	FileReader *(*open)(FileSpan span, const FormatOptions *options, const Matcher *matcher);

	/*
	 * Fill in the reader's record, or return false at the end.  Each field is text or a Datum, and
	 * has its name and its column.  A field that is for no column is rescued, unless the format
	 * leaves it out.  The memory context is reset between calls.  Check for interrupts.
	 */
	bool (*next)(FileReader *reader);

	/* Does the way in which this field is written suggest that "1.250" has a decimal point? */
	bool (*implies_decimal_point)(const FileReader *reader, const Field *field);

	const struct MessageFormatRoutine *message; /* NULL if messages cannot have this format */
};

/* Every format, and then NULL. */
extern const FormatRoutine *const all_formats[];

typedef bool (*FormatFilter)(const FormatRoutine *format);

extern bool format_is_for_files(const FormatRoutine *format);
extern const FormatRoutine *format_by_name(const char *name);
extern const FormatRoutine *format_by_extension(const char *file);
extern char *format_list_names(FormatFilter filter);

#endif
