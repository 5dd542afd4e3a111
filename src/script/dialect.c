/*
 * How PostgreSQL spells what Spark spells otherwise.
 *
 * This is looked at only once a statement has failed, since a database may well define some of
 * these.
 */
#include "postgres.h"

#include "script/dialect.h"

static const char *const spellings[][2] = {
	{"LATERAL VIEW", "CROSS JOIN LATERAL unnest(...)"},
	{"explode (", "unnest(...)"},
	{"QUALIFY", "a subquery that is filtered by WHERE, or DISTINCT ON"},
	{"* EXCEPT (", "the list of the columns that are wanted"},
	{"GROUP BY ALL", "GROUP BY with its columns"},
	{"LEFT SEMI", "WHERE EXISTS (...)"},
	{"LEFT ANTI", "WHERE NOT EXISTS (...)"},
	{"MINUS SELECT", "EXCEPT"},
	{"<=>", "IS NOT DISTINCT FROM"},
	{"==", "="},
	{"RLIKE", "~"},
	{"REGEXP", "~"},
	{"DIV", "div(a, b)"},
	{"ARRAY <", "an array type such as text[]"},
	{"MAP <", "jsonb"},
	{"STRUCT <", "jsonb, or a composite type"},
	{"TINYINT", "smallint"},
	{"TIMESTAMP_NTZ", "timestamp"},
	{"TIMESTAMP_LTZ", "timestamptz"},
	{"VARIANT", "jsonb"},
	{"USING DELTA", "nothing: a dataset is an ordinary table"},
	{"WITH ? SKIPCHANGECOMMITS", "STREAM(name, skip_changes => true)"},
	{"SCHEDULE", "the schedule in dlt.create_pipeline"},
	{"SET ? =", "the value in the argument variables"},
	{"SET ? .", "the value in the argument variables"},
	{"INTERVAL ? DAY", "interval '1 day'"},
	{"INTERVAL ? DAYS", "interval '2 days'"},
	{"INTERVAL ? HOUR", "interval '1 hour'"},
	{"INTERVAL ? HOURS", "interval '2 hours'"},
	{"INTERVAL ? MINUTES", "interval '2 minutes'"},
	{"INTERVAL ? MONTH", "interval '1 month'"},
	{"array (", "ARRAY[a, b]"},
	{"int (", "CAST(value AS int)"},
	{"bigint (", "CAST(value AS bigint)"},
	{"double (", "CAST(value AS double precision)"},
	{"string (", "CAST(value AS text)"},
	{"hour (", "extract(hour FROM value)"},
	{"first (", "(array_agg(value ORDER BY key))[1]"},
	{"try_cast (", "CAST, under a CASE that tests the value"},
	{"cloud_files (", "STREAM read_files('volume/path', format => 'csv')"},
	{"nvl (", "coalesce(a, b)"},
	{"ifnull (", "coalesce(a, b)"},
	{"if (", "CASE WHEN ... THEN ... ELSE ... END"},
	{"iff (", "CASE WHEN ... THEN ... ELSE ... END"},
	{"current_timestamp ( )", "current_timestamp without parentheses"},
	{"current_date ( )", "current_date without parentheses"},
	{"date_add (", "date + days"},
	{"date_sub (", "date - days"},
	{"datediff (", "end_date - start_date"},
	{"date_format (", "to_char(value, 'YYYY-MM-DD')"},
	{"from_unixtime (", "to_timestamp(seconds)"},
	{"unix_timestamp (", "extract(epoch FROM value)"},
	{"year (", "extract(year FROM value)"},
	{"month (", "extract(month FROM value)"},
	{"day (", "extract(day FROM value)"},
	{"collect_list (", "array_agg(value)"},
	{"collect_set (", "array_agg(DISTINCT value)"},
	{"count_if (", "count(*) FILTER (WHERE ...)"},
	{"max_by (", "(array_agg(value ORDER BY key DESC))[1]"},
	{"min_by (", "(array_agg(value ORDER BY key))[1]"},
	{"size (", "cardinality(array)"},
	{"split (", "string_to_array(text, separator)"},
	{"array_contains (", "value = ANY (array)"},
	{"named_struct (", "jsonb_build_object(...)"},
	{"get_json_object (", "value::jsonb ->> 'field'"},
	{"from_json (", "jsonb_to_record(value::jsonb)"},
};

/* PostgreSQL has these too, so they are suspect only if the error is at them. */
static const char *const look_alikes[][2] = {
	{":", "value ->> 'field'"},
	{"to_date (", "CAST(value AS date), or to_date(text, 'YYYY-MM-DD')"},
	{"round (", "round(value::numeric, digits)"},
};

/* The scanner often stumbles a token or two after the one that is foreign. */
#define NEAR_TOKENS 3

static const char *
hint_at(const Tokens *tokens, int index, const char *const (*forms)[2], size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		const char *words = forms[i][0];
		size_t length = strcspn(words, "(?");

		if (token_is(tokens, index, words))
			return psprintf("%s is Spark's dialect.  In PostgreSQL, write %s.",
							strchr(words, '?') ? "This" :
												 pnstrdup(words, length - (words[length] != '\0')),
							forms[i][1]);
	}
	return NULL;
}

/* Spark escapes a quote with a backslash, which here ends the string too soon. */
static bool
follows_escaped_quote(const char *script, int offset)
{
	for (int i = offset; i > 0 && script[i] != '\n'; i--)
	{
		if (script[i - 1] == '\\' && (script[i] == '\'' || script[i] == '"'))
			return true;
	}
	return false;
}

/* A hint for an error at that offset of the script, or NULL.  There may be no tokens yet. */
const char *
spark_hint(const char *script, const Tokens *tokens, int offset, int sqlstate)
{
	bool is_syntax = sqlstate == ERRCODE_SYNTAX_ERROR;
	const char *hint = NULL;
	int at = 0;

	if (is_syntax && follows_escaped_quote(script, offset))
		return "In PostgreSQL, a backslash does not escape a quote.  Write the quote twice.";
	if (tokens == NULL ||
		ERRCODE_TO_CATEGORY(sqlstate) != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
		return NULL;
	while (at < tokens->count - 1 && token_origin(tokens, at) < offset)
		at++;
	if (sqlstate == ERRCODE_UNDEFINED_COLUMN && tokens->all[at].kind == TOKEN_QUOTED &&
		script[offset] == '"')
		return "In PostgreSQL, double quotes make a name.  Write a string in single quotes.";
	for (int i = at; hint == NULL && i >= at - (is_syntax ? NEAR_TOKENS : 0); i--)
		hint = hint_at(tokens, i, spellings, lengthof(spellings));
	return hint ? hint : hint_at(tokens, at, look_alikes, lengthof(look_alikes));
}
