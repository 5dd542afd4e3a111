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
	{"try_cast (", "CAST, under a CASE that tests the value"},
	{"cloud_files (", "STREAM read_files('volume/path', format => 'csv')"},
	{"nvl (", "coalesce(a, b)"},
	{"ifnull (", "coalesce(a, b)"},
	{"if (", "CASE WHEN ... THEN ... ELSE ... END"},
	{"iff (", "CASE WHEN ... THEN ... ELSE ... END"},
	{"current_timestamp ( )", "current_timestamp"},
	{"current_date ( )", "current_date"},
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

/* The scanner often stumbles a token or two after the one that is foreign. */
#define NEAR_TOKENS 3

static const char *
hint_at(const Tokens *tokens, int index)
{
	for (size_t i = 0; i < lengthof(spellings); i++)
	{
		if (token_is(tokens, index, spellings[i][0]))
			return psprintf("%s is Spark's dialect.  In PostgreSQL, write %s.",
							pnstrdup(spellings[i][0], strcspn(spellings[i][0], "(") -
														  (strchr(spellings[i][0], '(') != NULL)),
							spellings[i][1]);
	}
	return NULL;
}

/* A hint for an error at that offset of the script, or NULL. */
const char *
spark_hint(const Tokens *tokens, int offset, int sqlstate)
{
	const char *hint = NULL;
	int at = 0;

	if (ERRCODE_TO_CATEGORY(sqlstate) != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
		return NULL;
	while (at < tokens->count - 1 && token_origin(tokens, at) < offset)
		at++;
	if (sqlstate == ERRCODE_UNDEFINED_COLUMN && tokens->all[at].kind == TOKEN_QUOTED &&
		tokens->blame->script[offset] == '"')
		return "In PostgreSQL, double quotes make a name.  Write a string in single quotes.";
	for (int i = at; hint == NULL && i >= at - (sqlstate == ERRCODE_SYNTAX_ERROR ? NEAR_TOKENS : 0);
		 i--)
		hint = hint_at(tokens, i);
	return hint;
}
