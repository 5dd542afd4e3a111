/*
 * What a user has said about the format of files.
 */
#include "postgres.h"

#include <iconv.h>

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "format/value/options.h"

FormatOptions
format_options_default(void)
{
	return (FormatOptions){.skip_rows = -1,
						   .has_header = true,
						   .delimiter = NO_CHARACTER,
						   .quote = '"',
						   .escape = NO_CHARACTER};
}

void
option_refuse(const char *name, const char *value, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option %s: \"%s\"", name, value), errhint("%s", hint));
}

bool
option_to_bool(const char *name, const char *value)
{
	bool result = false;

	if (!parse_bool(value, &result))
		option_refuse(name, value, "Use true or false.");
	return result;
}

/*
 * iconv's name for one of the server's encodings.  Where both know a name, the server's meaning
 * stands: iconv's own SJIS would turn each backslash into a yen sign.
 */
const char *
encoding_iconv_name(int encoding)
{
	const char *name = pg_encoding_to_char(encoding);
	char *copy;

	switch (encoding)
	{
		case PG_UTF8:
			return UTF8_NAME;
		case PG_SJIS:
			return "CP932";
		case PG_LATIN9:
			return "ISO-8859-15";
		case PG_KOI8R:
			return "KOI8-R";
		case PG_KOI8U:
			return "KOI8-U";
		case PG_EUC_JIS_2004:
			return "EUC-JISX0213";
		case PG_SHIFT_JIS_2004:
			return "SHIFT_JISX0213";
		default:
			copy = strncmp(name, "WIN", 3) == 0 ? psprintf("CP%s", name + 3) : pstrdup(name);
	}
	for (char *c = copy; (c = strchr(c, '_')) != NULL;)
		*c = '-';
	return copy;
}

/* The name to give iconv for an encoding that it or the server knows. */
const char *
option_to_encoding(const char *value)
{
	const char *name = value;
	char *bare = palloc0(strlen(value) + 1);
	const char *suffix = strstr(value, "//");
	iconv_t descriptor = NO_ICONV;

	/* iconv takes what follows a second slash as leave to drop or replace characters. */
	if (strchr(value, '/') != strrchr(value, '/') && value[strlen(value) - 1] != '/')
		suffix = value;
	if (suffix != NULL && strcmp(suffix, "//") != 0)
		option_refuse("encoding", value, "Give only the name.  A suffix could lose characters.");

	for (int i = 0, length = 0; value[i] != '\0'; i++)
	{
		if (!IS_HIGHBIT_SET(value[i]) && isalnum((uint8) value[i]))
			bare[length++] = value[i];
	}
	if (pg_char_to_encoding(bare) >= 0)
		name = encoding_iconv_name(pg_char_to_encoding(bare));
	else if (pg_strncasecmp(bare, "cp", 2) == 0 && isdigit((uint8) bare[2]))
		name = bare;
	else if (pg_strncasecmp(bare, "utf16", 5) == 0)
		name = psprintf("UTF-16%s", bare + 5);

	/* To iconv, an empty name means the locale's encoding. */
	if (*bare != '\0')
		descriptor = iconv_open(UTF8_NAME, name);
	if (descriptor == NO_ICONV)
		option_refuse("encoding", value,
					  "Use a name that \"iconv -l\" lists on the server, such as 'Windows-1252'.");
	(void) iconv_close(descriptor);
	return name;
}

static OddLines
to_odd_lines(const char *value)
{
	if (pg_strcasecmp(value, "load") == 0)
		return ODD_LINES_LOAD;
	if (pg_strcasecmp(value, "set_aside") != 0)
		option_refuse("odd_lines", value, "Use 'load' or 'set_aside'.");
	return ODD_LINES_SET_ASIDE;
}

static int
to_character(const char *name, const char *value)
{
	if (strcmp(value, "\\t") == 0)
		return '\t';
	if (strlen(value) != 1 || IS_HIGHBIT_SET(*value) || *value == '\n' || *value == '\r')
		option_refuse(name, value, "Use one ASCII character, or '\\t' for a tab.");
	return *value;
}

/* Only the order of day, month and year matters, so any language of patterns will do. */
static Convention
to_date_order(const char *value)
{
	char order[4] = {0};
	int count = 0;

	for (const char *c = value; *c != '\0' && count < 3; c++)
	{
		char letter = (char) pg_ascii_tolower(*c);

		/* %b is a month's name, and Spanish and Portuguese write the year as AAAA. */
		if (letter == 'b')
			letter = 'm';
		else if (letter == 'a')
			letter = 'y';
		if (strchr("dmy", letter) != NULL && strchr(order, letter) == NULL)
			order[count++] = letter;
	}
	if (strcmp(order, "dmy") == 0)
		return DAY_FIRST;
	if (strcmp(order, "mdy") == 0)
		return MONTH_FIRST;
	if (strcmp(order, "ymd") != 0)
		option_refuse("date_format", value, "Use 'DD/MM/YYYY', 'MM/DD/YYYY' or 'YYYY-MM-DD'.");
	return YEAR_FIRST;
}

static Convention
to_decimal_separator(const char *value)
{
	if (strcmp(value, ".") != 0 && strcmp(value, ",") != 0)
		option_refuse("decimal_separator", value, "Use '.' or ','.");
	return *value == '.' ? DECIMAL_POINT : DECIMAL_COMMA;
}

static int64
to_row_count(const char *value)
{
	size_t length = strlen(value);

	if (length == 0 || length > 9 || strspn(value, "0123456789") != length)
		option_refuse("skip_rows", value, "Give the number of lines to leave out at the top.");
	return pg_strtoint64(value);
}

/* Set any option but format, which the caller looks up.  False if there is no such option. */
bool
format_options_set(FormatOptions *options, const char *name, const char *value)
{
	if (strcmp(name, "encoding") == 0)
		options->encoding = option_to_encoding(value);
	else if (strcmp(name, "decimal_separator") == 0)
		options->decimal_separator = to_decimal_separator(value);
	else if (strcmp(name, "date_format") == 0)
		options->date_order = to_date_order(value);
	else if (strcmp(name, "null_string") == 0)
		options->null_string = value;
	else if (strcmp(name, "skip_rows") == 0)
		options->skip_rows = to_row_count(value);
	else if (strcmp(name, "header") == 0)
		options->has_header = option_to_bool(name, value);
	else if (strcmp(name, "delimiter") == 0)
		options->delimiter = to_character(name, value);
	else if (strcmp(name, "quote") == 0)
		options->quote = *value == '\0' ? NO_CHARACTER : to_character(name, value);
	else if (strcmp(name, "escape") == 0)
		options->escape = *value == '\0' ? NO_CHARACTER : to_character(name, value);
	else if (strcmp(name, "odd_lines") == 0)
		options->odd_lines = to_odd_lines(value);
	else
		return false;
	return true;
}

/* Call once all are set. */
void
format_options_check(const FormatOptions *options)
{
	if (options->delimiter != NO_CHARACTER && options->delimiter == options->quote)
		option_refuse("delimiter", psprintf("%c", options->delimiter),
					  "The delimiter and the quote must differ.");
}
