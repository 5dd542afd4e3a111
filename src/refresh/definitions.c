/*
 * The SQL functions that define datasets and flows.  define/ does the work, and fill.c what
 * follows.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/builtins.h"

#include "catalog/access.h"
#include "define/define.h"
#include "define/seeding.h"
#include "refresh/fill.h"
#include "source/stream.h"
#include "source/syntax.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"

CHECKED_FUNCTION_INFO_V1(dlt_create_streaming_table);
CHECKED_FUNCTION_INFO_V1(dlt_create_materialized_view);
CHECKED_FUNCTION_INFO_V1(dlt_create_table);
CHECKED_FUNCTION_INFO_V1(dlt_append_flow);
CHECKED_FUNCTION_INFO_V1(dlt_apply_changes);
CHECKED_FUNCTION_INFO_V1(dlt_apply_changes_from_snapshot);

static void
set_query(Request *request, char *text)
{
	request->query_text = text;
	request->query = text ? syntax_analyze(text, request_find_previous(request)) : NULL;
}

/* Each create_ function has these four arguments, from the given one on. */
static void
read_common_arguments(Request *request, FunctionCallInfo fcinfo, int first)
{
	request->comment = arg_text(fcinfo, first);
	request->pipeline = arg_label(fcinfo, first + 1, "pipeline");
	request->reset = arg_bool(fcinfo, first + 2, false);
	request->allow_loss = arg_bool(fcinfo, first + 3, false);
}

static void
begin_create(Request *request, FunctionCallInfo fcinfo, const char *function, int common)
{
	access_begin(function);
	request->name = arg_required_text(fcinfo, 0, "name");
	read_common_arguments(request, fcinfo, common);
	set_query(request, arg_text(fcinfo, 1));
	request->columns = arg_text(fcinfo, 2);
}

Datum
dlt_create_streaming_table(PG_FUNCTION_ARGS)
{
	Request request = {.kind = DATASET_APPEND,
					   .partition_by = arg_text(fcinfo, 3),
					   .allow_reset = arg_choice(fcinfo, 4)};

	DEFINE_AND_FILL(fcinfo);
	begin_create(&request, fcinfo, "create_streaming_table", 5);
	request.keep_rows = arg_bool(fcinfo, 9, false);
	request.adds_columns = request_parse_new_columns(arg_text(fcinfo, 10));
	PG_RETURN_OID(define_dataset(&request));
}

static RefreshPolicy
parse_policy(const char *text)
{
	const char *const names[] = {"auto", "incremental", "incremental strict", "full"};
	const RefreshPolicy policies[] = {POLICY_AUTO, POLICY_INCREMENTAL, POLICY_STRICT, POLICY_FULL};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (pg_strcasecmp(text, names[i]) == 0)
			return policies[i];
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized refresh policy \"%s\"", text),
			errhint("Use 'auto', 'incremental', 'incremental strict' or 'full'."));
	return POLICY_AUTO;
}

Datum
dlt_create_materialized_view(PG_FUNCTION_ARGS)
{
	Request request = {.kind = DATASET_VIEW, .sets_cluster_by = !PG_ARGISNULL(4)};

	DEFINE_AND_FILL(fcinfo);
	arg_require(fcinfo, 1, "query");
	begin_create(&request, fcinfo, "create_materialized_view", 5);
	if (!PG_ARGISNULL(3))
		request.policy = parse_policy(arg_text(fcinfo, 3));

	request.cluster_by = arg_strings(fcinfo, 4, "cluster_by");
	request.clusters_for_readers = list_length(request.cluster_by) == 1 &&
								   pg_strcasecmp(linitial(request.cluster_by), "auto") == 0;
	if (request.clusters_for_readers)
		request.cluster_by = NIL;
	PG_RETURN_OID(define_dataset(&request));
}

Datum
dlt_create_table(PG_FUNCTION_ARGS)
{
	Request request = {0};

	DEFINE_AND_FILL(fcinfo);
	arg_require(fcinfo, 1, "query");
	begin_create(&request, fcinfo, "create_table", 3);
	request.keep_rows = arg_bool(fcinfo, 7, false);
	request.adds_columns = request_parse_new_columns(arg_text(fcinfo, 8));
	request.kind = stream_find(request.query, NULL) != NIL ? DATASET_APPEND : DATASET_VIEW;
	PG_RETURN_OID(define_dataset(&request));
}

Datum
dlt_append_flow(PG_FUNCTION_ARGS)
{
	Request request = {.kind = DATASET_APPEND, .must_exist = true, .once = arg_choice(fcinfo, 3)};

	DEFINE_AND_FILL(fcinfo);
	access_begin("append_flow");
	request.keep_rows = arg_bool(fcinfo, 4, false);
	request.how_to_reset = "call dlt.reset first";
	request.name = arg_required_text(fcinfo, 0, "target");
	arg_require(fcinfo, 1, "name");
	request.flow_name = arg_label(fcinfo, 1, "name");
	set_query(&request, arg_required_text(fcinfo, 2, "query"));
	(void) define_dataset(&request);
	PG_RETURN_VOID();
}

static bool
starts_with_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	while (scanner_isspace(*text))
		text++;
	return pg_strncasecmp(text, word, length) == 0 &&
		   (text[length] == '(' || scanner_isspace(text[length]));
}

/* A source is a table's name, a stream, or a query. */
static char *
source_query(char *source, bool is_batch)
{
	RangeVar *name;

	if (starts_with_word(source, "stream") || starts_with_word(source, "changes"))
		return psprintf("SELECT * FROM %s", source);
	if (!name_is_plain(source))
		return source;
	name = name_to_range_var(source);
	return psprintf(is_batch ? "SELECT * FROM %s" : "SELECT * FROM STREAM(%s)",
					quote_qualified_identifier(name->schemaname, name->relname));
}

/* Read a list of columns and the list that says the opposite.  Returns whether either is given. */
static bool
read_list_pair(FunctionCallInfo fcinfo, int first, const char *name, List **list,
			   const char *except_name, List **except_list)
{
	*list = arg_strings(fcinfo, first, name);
	*except_list = arg_strings(fcinfo, first + 1, except_name);
	if (*list != NIL && *except_list != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot use both %s and %s", name, except_name),
				errhint("List the columns that are in, or those that are out."));
	return !PG_ARGISNULL(first) || !PG_ARGISNULL(first + 1);
}

/* Both functions have the same first three arguments, and the same ten from "options" on. */
static Oid
define_keyed(Request *request, FunctionCallInfo fcinfo, int options)
{
	request->kind = DATASET_KEYED;
	request->name = arg_required_text(fcinfo, 0, "target");
	request->keys = arg_strings(fcinfo, 2, "keys");
	if (request->keys == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("keys must name at least one column"));
	request->sets_column_lists =
		read_list_pair(fcinfo, options, "column_list", &request->column_list, "except_column_list",
					   &request->except_column_list);
	request->scd_type = PG_ARGISNULL(options + 2) ? 0 : PG_GETARG_INT32(options + 2);
	if (!PG_ARGISNULL(options + 2) && request->scd_type != 1 && request->scd_type != 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stored_as_scd_type cannot be %d", request->scd_type),
				errhint("Use 1 to keep the latest row per key, or 2 to keep its history."));
	request->sets_track_lists =
		read_list_pair(fcinfo, options + 3, "track_history_column_list", &request->track_list,
					   "track_history_except_column_list", &request->track_except_list);
	request->flow_name = arg_label(fcinfo, options + 5, "name");
	request->allow_reset = arg_choice(fcinfo, options + 6);
	request->pipeline = arg_label(fcinfo, options + 7, "pipeline");
	request->reset = arg_bool(fcinfo, options + 8, false);
	request->allow_loss = arg_bool(fcinfo, options + 9, false);
	if (!request->takes_snapshots)
		seeding_complete_request(request);
	set_query(request, source_query(arg_required_text(fcinfo, 1, "source"),
									request->takes_snapshots || request->once == CHOICE_TRUE));
	return define_dataset(request);
}

Datum
dlt_apply_changes(PG_FUNCTION_ARGS)
{
	Request request = {.sequence_by = arg_text(fcinfo, 3),
					   .apply_as_deletes = arg_text(fcinfo, 4),
					   .apply_as_truncates = arg_text(fcinfo, 5),
					   .ignore_null_updates = arg_choice(fcinfo, 6),
					   .keep_rows = arg_bool(fcinfo, 17, false),
					   .once = arg_choice(fcinfo, 19)};

	DEFINE_AND_FILL(fcinfo);
	access_begin("apply_changes");
	request.adds_columns = request_parse_new_columns(arg_text(fcinfo, 18));
	PG_RETURN_OID(define_keyed(&request, fcinfo, 7));
}

Datum
dlt_apply_changes_from_snapshot(PG_FUNCTION_ARGS)
{
	Request request = {.takes_snapshots = true, .sequence_by = arg_text(fcinfo, 3)};

	DEFINE_AND_FILL(fcinfo);
	access_begin("apply_changes_from_snapshot");
	request.adds_columns = request_parse_new_columns(arg_text(fcinfo, 14));
	PG_RETURN_OID(define_keyed(&request, fcinfo, 4));
}
