/*
 * The topics of a sink.
 *
 * Stores are configured with these names, so how they are made must never change.  A store may
 * read a topic from its start, or after any absence, so each key's last message has to stay in it.
 */
#include "postgres.h"

#include "demux/topics.h"
#include "util/compat.h"
#include "util/names.h"

#define STORE_MARK "{store}"
#define COPY_MARK "{copy}"

#define POLICY "cleanup.policy"
#define RETENTION_MS "retention.ms"
#define RETENTION_BYTES "retention.bytes"
#define TOMBSTONE_MS "delete.retention.ms"
#define MAX_BYTES "max.message.bytes"

/* A topic keeps its tombstones for a hundred years.  Kafka has no value for "always". */
#define CENTURY_MS "3155760000000"
#define DECADE_MS INT64CONST(315360000000)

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

/* The settings that the functions below look at. */
List *
topics_setting_names(void)
{
	return list_make5(POLICY, RETENTION_MS, RETENTION_BYTES, TOMBSTONE_MS, MAX_BYTES);
}

/* The settings that keep each key's last message, even a delete.  The policy is optional. */
List *
topics_safe_settings(bool with_policy)
{
	if (with_policy)
		return list_make4(POLICY, "compact", TOMBSTONE_MS, CENTURY_MS);
	return list_make2(TOMBSTONE_MS, CENTURY_MS);
}

static int64
number_in(List *settings, const char *name, int64 otherwise)
{
	const char *value = settings_find(settings, name);

	return value ? strtoll(value, NULL, 10) : otherwise;
}

/*
 * Why such a topic would drop messages by age or size, or NULL.  The settings are those of an
 * existing topic, or else a topic_config, which leaves the rest to Kafka's defaults.
 */
const char *
topics_why_entries_are_lost(List *settings, bool is_existing)
{
	const char *policy = settings_find(settings, POLICY);

	if (policy == NULL || strstr(policy, "delete") == NULL)
		return NULL;
	if (number_in(settings, RETENTION_MS, is_existing ? -1 : 0) >= 0)
		return "its " POLICY " has \"delete\", and its " RETENTION_MS " is not -1";
	if (number_in(settings, RETENTION_BYTES, -1) >= 0)
		return "its " POLICY " has \"delete\", and its " RETENTION_BYTES " is not -1";
	return NULL;
}

/* Could a store that stays away miss a delete?  A topic is compacted unless the settings differ. */
bool
topics_forget_deletes(List *settings)
{
	const char *policy = settings_find(settings, POLICY);

	return (policy == NULL || strstr(policy, "compact") != NULL) &&
		   number_in(settings, TOMBSTONE_MS, DECADE_MS) < DECADE_MS;
}

/* 0 if the settings do not say. */
int32
topics_max_bytes(List *settings)
{
	return (int32) number_in(settings, MAX_BYTES, 0);
}

static void
check_config(const Sink *sink)
{
	const char *why = topics_why_entries_are_lost(sink->topic_config, false);

	(void) topics_config(sink);
	if (why != NULL)
		refuse(psprintf("topic_config would lose entries, since %s", why),
			   "Leave out " POLICY ".  A compacted topic keeps the last message of each key.");
	if (topics_forget_deletes(sink->topic_config))
		refuse("topic_config would lose deletes, since its " TOMBSTONE_MS " is too short",
			   "Leave that out.  A store that stays away for longer would keep deleted rows.");
}

void
topics_check(const Sink *sink, bool is_of_feed)
{
	check_config(sink);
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

/* What a topic is created with.  The safe settings overrule those of topic_config. */
TopicConfig
topics_config(const Sink *sink)
{
	List *given = sink->topic_config;
	bool keeps_policy =
		settings_find(given, POLICY) != NULL && topics_why_entries_are_lost(given, false) == NULL;
	TopicConfig config = {1, -1, topics_safe_settings(!keeps_policy)};

	for (int i = 0; i < list_length(given); i += 2)
	{
		char *name = list_nth(given, i);
		char *value = list_nth(given, i + 1);

		if (strcmp(name, "partitions") == 0 || strcmp(name, "num.partitions") == 0)
			config.partitions = to_count(name, value);
		else if (strcmp(name, "replication.factor") == 0 || strcmp(name, "replication_factor") == 0)
			config.replicas = to_count(name, value);
		else if (settings_find(config.settings, name) == NULL)
			config.settings = lappend(lappend(config.settings, name), value);
	}
	return config;
}
