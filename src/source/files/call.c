/*
 * A call of read_files in a query.
 */
#include "postgres.h"

#include "funcapi.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "format/file/decoder.h"
#include "source/call/arguments.h"
#include "source/files/call.h"
#include "source/files/volume.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"
#include "util/walk.h"

#define MAX_MIN_AGE_DAYS 365

static int64
to_microseconds(const char *value)
{
	const Interval *interval = DatumGetIntervalP(
		DirectFunctionCall3(interval_in, CStringGetDatum(value), InvalidOid, Int32GetDatum(-1)));
	double microseconds =
		(double) interval->time +
		(((double) interval->month * DAYS_PER_MONTH) + interval->day) * USECS_PER_DAY;

	if (microseconds < 0 || microseconds > (double) MAX_MIN_AGE_DAYS * USECS_PER_DAY)
		option_refuse("min_age", value, "Give an interval of up to a year, such as '1 minute'.");
	return (int64) microseconds;
}

/* The options are names and values in turn.  The caller sets the last three fields. */
FileCall *
file_call_create(char *path, List *options)
{
	FileCall *call = palloc0(sizeof(FileCall));

	call->path = path;
	call->pattern = pattern_parse(path);
	call->format = format_options_default();
	for (int i = 0; i < list_length(options); i += 2)
	{
		const char *name = list_nth(options, i);
		const char *value = i + 1 < list_length(options) ? list_nth(options, i + 1) : NULL;

		if (name == NULL || value == NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("each option of " READ_FILES " needs a name and a value"));
		else if (strcmp(name, "format") == 0)
			call->format.format = file_format_by_name(value);
		else if (strcmp(name, "allow_overwrites") == 0)
			call->overwrites = option_to_bool(name, value) ? OVERWRITES_LOAD : OVERWRITES_SKIP;
		else if (strcmp(name, "min_age") == 0)
			call->min_age = to_microseconds(value);
		else if (strcmp(name, "round_to_microseconds") == 0)
			call->format.rounds_to_micros = option_to_bool(name, value);
		else if (strcmp(name, ON_ERROR) == 0)
			call->quarantines = on_error_quarantines(value);
		else if (strcmp(name, ADDED_COLUMNS_OPTION) == 0)
			call->added_count = Max(pg_strtoint32(value), 0);
		else if (strcmp(name, "schema") == 0)
			call->format.is_inferred = strcmp(value, "inferred") == 0;
		else if (!format_options_set(&call->format, name, value))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized option of " READ_FILES ": %s", name),
				errhint(
					"The options are format, schema, header, delimiter, quote, escape, encoding, "
					"decimal_separator, date_format, null_string, skip_rows, odd_lines, round_to_microseconds, on_error, allow_overwrites and min_age."));
	}
	if (call->format.encoding == NULL)
		call->format.encoding = volume_encoding(call->pattern->volume);
	format_options_check(&call->format);
	return call;
}

/* Make a call from the stored function's arguments.  They are checked, since anyone can call it. */
FileCall *
file_call_from_args(const Datum *args, TupleDesc desc)
{
	FileCall *call = file_call_create(TextDatumGetCString(args[ARG_PATH]),
									  strings_from_array(args[ARG_OPTIONS]));

	decoder_check_columns(desc);
	call->is_stream = DatumGetBool(args[ARG_IS_STREAM]);
	call->keeps_rescued = DatumGetBool(args[ARG_KEEPS_RESCUED]);
	call->desc = desc;
	return call;
}

/*
 * The call that is this entry of a query's range table.  A row in _rescued_data or one that is
 * quarantined for failing must be whole, so then every column is needed.
 */
FileCall *
file_call_of_entry(Query *level, int rtindex)
{
	const RangeTblEntry *rte = rt_fetch(rtindex, level->rtable);
	const FuncExpr *function = call_of_entry(rte, READ_FILES);
	Bitmapset *read = query_columns_read(level, rtindex);
	Datum args[ARG_COUNT];
	FileCall *call;

	for (int i = 0; i < ARG_COUNT; i++)
		args[i] = list_nth_node(Const, function->args, i)->constvalue;
	call = file_call_from_args(args, call_desc(rte));
	if (call->keeps_rescued || call->quarantines || bms_is_member(0, read))
		return call;
	for (int i = 0; i < call->desc->natts - FILE_COLUMNS; i++)
	{
		if (!bms_is_member(i + 1, read))
			call->unused = bms_add_member(call->unused, i);
	}
	return call;
}
