/*
 * A call of read_kafka in a query.
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "kafka/consumer.h"
#include "source/call/arguments.h"
#include "source/message/call.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/walk.h"

#define MAX_PARTITION 999999
#define SEPARATORS "{}[]\", \t\r\n"

#define UNIX_EPOCH_MS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY * 1000)

/* The words of a list, which may be written as an array. */
static List *
split_list(const char *text)
{
	List *words = NIL;
	char *rest = NULL;

	for (char *word = strtok_r(pstrdup(text), SEPARATORS, &rest); word != NULL;
		 word = strtok_r(NULL, SEPARATORS, &rest))
		words = strings_add(words, word);
	return words;
}

/* Consume a partition number and return it, or -1 if there is none. */
static int
take_number(char **text)
{
	long number = isdigit((uint8) * *text) ? strtol(*text, text, 10) : -1;

	return number <= MAX_PARTITION ? (int) number : -1;
}

static void
set_partitions(KafkaCall *call, const char *value)
{
	List *words = split_list(value);
	bool is_right = words != NIL;

	foreach_ptr(char, word, words)
	{
		char *at = word;
		int first = take_number(&at);
		char sign = *at;
		int second = first;

		if (sign == '-' || sign == '/')
		{
			at++;
			second = take_number(&at);
		}
		is_right &= *at == '\0' && first >= 0 && second >= first &&
					(sign != '/' || (second > 0 && list_length(words) == 1));
		if (is_right && sign == '/')
		{
			call->share = first % second;
			call->share_count = second;
		}
		else if (is_right)
			call->partitions = bms_add_range(call->partitions, first, second);
	}
	if (!is_right)
		option_refuse("partitions", value,
					  "List them, as in '0,2' or '0-5', or give a share, as in '1/2' and '2/2'.");
}

/* A value of starting_offsets, as consumer_find_offsets() takes it. */
int64
kafka_parse_start(const char *name, const char *value)
{
	TimestampTz time;

	if (pg_strcasecmp(value, "earliest") == 0)
		return AT_EARLIEST;
	if (pg_strcasecmp(value, "latest") == 0)
		return AT_LATEST;
	if (strspn(value, "0123456789") != 4 || value[4] != '-')
		option_refuse(name, value,
					  "Use 'earliest', 'latest' or a timestamp, such as '2026-01-31 08:00+01'.");
	time = DatumGetTimestampTz(
		DirectFunctionCall3(timestamptz_in, CStringGetDatum(value), InvalidOid, Int32GetDatum(-1)));
	return Max((time / 1000) + UNIX_EPOCH_MS, 0);
}

static void
set_option(KafkaCall *call, const char *name, const char *value)
{
	if (strcmp(name, "topics") == 0)
		call->topics = split_list(value);
	else if (strcmp(name, "partitions") == 0)
		set_partitions(call, value);
	else if (strcmp(name, "starting_offsets") == 0)
		call->start = kafka_parse_start(name, value);
	else if (strcmp(name, ADDED_COLUMNS_OPTION) == 0)
		call->added_count = Max(pg_strtoint32(value), 0);
	else if (strcmp(name, ON_ERROR) == 0)
		call->fails_on_error = !on_error_quarantines(value);
	else if (!message_options_set(&call->message, name, value))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized option of " READ_KAFKA ": %s", name),
				errhint("The options are server, topics, format, key_format, key_column, schema, "
						"envelope, record, starting_offsets, partitions, on_error, timestamp_unit, "
						"round_to_microseconds, decimal_encoding, binary_encoding, date_format "
						"and decimal_separator."));
}

/* The options are names and values in turn.  The caller sets the last two fields. */
KafkaCall *
kafka_call_create(char *server, List *options)
{
	KafkaCall *call = palloc0(sizeof(KafkaCall));

	call->server = server;
	call->start = AT_EARLIEST;
	call->message.text = format_options_default();
	if (list_length(options) % 2 != 0 || list_member_ptr(options, NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("each option of " READ_KAFKA " needs a name and a value"));
	for (int i = 0; i < list_length(options); i += 2)
		set_option(call, list_nth(options, i), list_nth(options, i + 1));
	if (server == NULL || call->topics == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(READ_KAFKA " needs the option %s", server ? "topics" : "server"),
				errhint("Call it as in " READ_KAFKA
						"(server => 'masters', topics => 'prices', format => 'json', ...)."));
	foreach_ptr(char, topic, call->topics)
		topic_name_check(topic);
	message_options_check(&call->message);
	return call;
}

/* NULL if it is no such call. */
KafkaCall *
kafka_call_of_entry(Query *level, int rtindex)
{
	const RangeTblEntry *rte = rt_fetch(rtindex, level->rtable);
	const FuncExpr *function = call_of_entry(rte, READ_KAFKA);
	KafkaCall *call;

	if (function == NULL)
		return NULL;
	call = kafka_call_create(TextDatumGetCString(linitial_node(Const, function->args)->constvalue),
							 strings_from_array(lsecond_node(Const, function->args)->constvalue));
	call->desc = call_desc(rte);
	(void) message_check_columns(call->desc, &call->message);
	call->wanted = bms_add_member(query_columns_read(level, rtindex),
								  column_index(call->desc, DELETED_COLUMN) + 1);
	return call;
}

/* Each as "server/topic".  A flow has one position in a topic, so it can read that only once. */
List *
kafka_calls_topics(List *calls)
{
	List *names = NIL;
	List *topics = NIL;

	foreach_ptr(KafkaCall, call, calls)
	{
		foreach_ptr(char, topic, call->topics)
		{
			if (strings_contain(names, topic))
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot read topic \"%s\" twice in one query", topic),
						errhint("Give each reading a flow of its own, with dlt.append_flow."));
			names = lappend(names, topic);
			topics = lappend(topics, psprintf("%s/%s", call->server, topic));
		}
	}
	return topics;
}

bool
kafka_call_takes(const KafkaCall *call, int32 partition)
{
	if (call->share_count > 0)
		return partition % call->share_count == call->share;
	return call->partitions == NULL || bms_is_member(partition, call->partitions);
}
