/*
 * The topics of a sink.
 *
 * Stores are configured with these names, so how they are made must never change.
 */
#include "postgres.h"

#include "demux/topics.h"
#include "util/compat.h"
#include "util/names.h"

#define STORE_MARK "{store}"
#define COPY_MARK "{copy}"

#define MAX_COPIES 10000
#define MAX_PARTITIONS 100000

/* So much of a store's name is shown; a hyphen and a checksum may follow. */
#define MAX_STORE_BYTES 100
#define SUFFIX_BYTES 9

static char *
fill(const char *pattern, const char *mark, const char *value)
{
	const char *at = strstr(pattern, mark);

	return at ? psprintf("%.*s%s%s", (int) (at - pattern), pattern, value, at + strlen(mark)) :
				pstrdup(pattern);
}

/* Kafka takes few characters, and will not tell a dot from an underscore. */
char *
topic_of_store(const Sink *sink, const char *store)
{
	char *plain = pnstrdup(string_as_utf8(store), MAX_STORE_BYTES);

	for (char *c = plain; *c != '\0'; c++)
		*c = !IS_HIGHBIT_SET(*c) && (isalnum((uint8) *c) || *c == '-') ? *c : '_';
	if (*store == '\0' || strcmp(plain, store) != 0)
		plain = psprintf("%s-%08x", plain, string_checksum(store));
	return fill(sink->topic, STORE_MARK, plain);
}

/* Copies are counted from 0. */
char *
topic_of_copy(const Sink *sink, int copy)
{
	return fill(sink->shared_topic, COPY_MARK, psprintf("%d", copy));
}

/* Stores that are numbered are spread evenly. */
int
copy_of_store(const Sink *sink, const char *store)
{
	size_t length = strlen(store);
	bool is_number = length < 10 && strspn(store, "0123456789") == length;

	return (int) ((is_number ? strtoul(store, NULL, 10) : string_checksum(store)) % sink->copies);
}

static void
refuse(const char *message, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message),
			errhint("%s", hint));
}

static void
check_pattern(const char *pattern, const char *mark, int room)
{
	char *longest = fill(pattern, mark, psprintf("%0*d", room, 0));

	if (!topic_name_is_valid(longest))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid topic name \"%s\"", pattern),
			errhint(
				"Beside %s, it may have up to %d letters, digits, dots, underscores and hyphens.",
				mark, MAX_TOPIC_BYTES - room));
}

void
topics_check(const Sink *sink, bool is_of_feed)
{
	(void) topics_config(sink);
	if (!is_of_feed &&
		(sink->copies != 0 || sink->shared_topic != NULL || strstr(sink->topic, STORE_MARK)))
		refuse("only a sink of a feed has stores and copies",
			   "Give one topic, or route the table into a feed and publish that.");
	if (!is_of_feed)
	{
		topic_name_check(sink->topic);
		return;
	}
	if (strstr(sink->topic, STORE_MARK) == NULL)
		refuse("the topic of a feed must contain " STORE_MARK,
			   "Give it as in 'store." STORE_MARK "'.");
	check_pattern(sink->topic, STORE_MARK, MAX_STORE_BYTES + SUFFIX_BYTES);
	if (sink->copies < 0 || sink->copies > MAX_COPIES)
		refuse("copies is out of range",
			   "Give from 1 to " CppAsString2(MAX_COPIES) ", or 0 for none.");
	if ((sink->copies > 0) != (sink->shared_topic != NULL) ||
		(sink->copies > 1 && strstr(sink->shared_topic, COPY_MARK) == NULL))
		refuse("copies needs a shared_topic that contains " COPY_MARK ", and the reverse",
			   "Give them as in copies => 100, shared_topic => 'masters." COPY_MARK "'.");
	if (sink->shared_topic != NULL)
		check_pattern(sink->shared_topic, COPY_MARK, (int) strlen(CppAsString2(MAX_COPIES)));
}

static int
to_count(const char *name, const char *value)
{
	char *end;
	long count = strtol(value, &end, 10);

	if (*end != '\0' || count < 1 || count > MAX_PARTITIONS)
		refuse(psprintf("invalid value for \"%s\" in topic_config", name),
			   "Give a positive number.");
	return (int) count;
}

TopicConfig
topics_config(const Sink *sink)
{
	TopicConfig config = {1, -1, NIL};
	bool has_policy = false;

	for (int i = 0; i < list_length(sink->topic_config); i += 2)
	{
		char *name = list_nth(sink->topic_config, i);
		char *value = list_nth(sink->topic_config, i + 1);

		if (strcmp(name, "partitions") == 0 || strcmp(name, "num.partitions") == 0)
			config.partitions = to_count(name, value);
		else if (strcmp(name, "replication.factor") == 0 || strcmp(name, "replication_factor") == 0)
			config.replicas = to_count(name, value);
		else
			config.settings = lappend(lappend(config.settings, name), value);
		has_policy |= strcmp(name, "cleanup.policy") == 0;
	}
	if (!has_policy)
		config.settings = lappend(lappend(config.settings, "cleanup.policy"), "compact");
	return config;
}
