/*
 * What a user has said about the format of files.
 */
#ifndef DLT_FORMAT_VALUE_OPTIONS_H
#define DLT_FORMAT_VALUE_OPTIONS_H

/* The ways to read an ambiguous number or date, as bits.  Quarantine stores these values. */
typedef enum Convention
{
	CONVENTION_UNKNOWN = 0,
	DECIMAL_POINT = 1 << 0,
	DECIMAL_COMMA = 1 << 1,
	DAY_FIRST = 1 << 2,
	MONTH_FIRST = 1 << 3,
	YEAR_FIRST = 1 << 4
} Convention;

/* What becomes of a line of CSV that may be totals, units or a footer. */
typedef enum OddLines
{
	ODD_LINES_UNSTATED, /* a line in doubt is an error */
	ODD_LINES_LOAD,
	ODD_LINES_SET_ASIDE
} OddLines;

#define UTF8_NAME "UTF-8"
#define NO_ICONV ((iconv_t) -1) /* NOLINT(performance-no-int-to-ptr) */

#define NO_CHARACTER (-1)

/* What is unknown is worked out for each file. */
typedef struct FormatOptions
{
	const struct FormatRoutine *format; /* or NULL */
	const char *encoding;				/* as iconv names it, or NULL */
	Convention decimal_separator;
	Convention date_order;
	const char *null_string; /* or NULL */
	int64 skip_rows;		 /* or -1 */

	bool has_header;
	int delimiter; /* NO_CHARACTER if unknown */
	int quote;	   /* NO_CHARACTER if there is none */
	int escape;	   /* likewise */
	OddLines odd_lines;

	bool is_inferred;	   /* the columns' types were inferred, and not declared */
	bool rounds_to_micros; /* a time with more digits fits all the same */
	bool is_of_message;	   /* a program wrote the values, and no file can settle their doubts */
} FormatOptions;

extern FormatOptions format_options_default(void);
extern bool format_options_set(FormatOptions *options, const char *name, const char *value);
extern void format_options_check(const FormatOptions *options);

extern void option_refuse(const char *name, const char *value, const char *hint);
extern const char *encoding_iconv_name(int encoding);
extern const char *option_to_encoding(const char *value);
extern bool option_to_bool(const char *name, const char *value);

#endif
