/*
 * How far the stores have read their topics, by what they report to the brokers.
 *
 * All stores commit to one consumer group, so a few requests tell of thousands.  Brokers forget a
 * topic's offsets when it is deleted, and after a time without a commit.  The store then counts as
 * one that has not reported.  This takes no dataset's lock and writes nothing.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/sink.h"
#include "demux/lag.h"
#include "demux/status.h"
#include "kafka/group.h"
#include "kafka/report.h"
#include "kafka/watermarks.h"
#include "util/compat.h"

/* By how much a store's clock may be behind that of headquarters. */
#define CLOCK_SKEW_SECONDS 60

/* A topic that stores read. */
typedef struct Topic
{
	RemoteTopic remote; /* first, so that a Topic can be passed as a RemoteTopic */
	const StoreStatus *status;
	const Watermarks *marks;
	struct Topic *shared; /* for a store's own topic: the other that it reads, or NULL */
	List *offsets;		  /* the group's for each partition, unless the topic is shared */
} Topic;

static Topic *
add_topic(List **topics, const StoreStatus *status)
{
	Topic *topic = palloc0(sizeof(Topic));

	/* A topic that does not answer is not waited for. */
	topic->remote =
		(RemoteTopic){pstrdup(status->topic), .had_error = true, .stamp = status->stamp};
	topic->status = status;
	*topics = lappend(*topics, topic);
	return topic;
}

static Topic *
find_topic(List **topics, const StoreStatus *status)
{
	foreach_ptr(Topic, topic, *topics)
	{
		if (strcmp(topic->remote.topic, status->topic) == 0)
			return topic;
	}
	return add_topic(topics, status);
}

/*
 * Fetch the group's offsets, and then the topics' watermarks.  In that order, no reported position
 * is later than the ends.
 */
static void
ask_brokers(const Dataset *dataset, List *own, List *shared)
{
	const KafkaServer *server = kafka_server_get(sink_get(dataset->id)->server, dataset->owner);
	Client *client = group_connect(server, STORES_GROUP);
	List *all = list_concat_copy(own, shared);
	List *counts = watermarks_count_partitions(client, own);
	List *offsets = NIL;

	foreach_ptr(Topic, topic, own)
	{
		for (int i = 0; i < list_nth_int(counts, foreach_current_index(topic)); i++)
		{
			GroupOffset *offset = palloc(sizeof(GroupOffset));

			*offset = (GroupOffset){topic->remote.topic, i};
			topic->offsets = lappend(topic->offsets, offset);
			offsets = lappend(offsets, offset);
		}
	}
	group_fetch(client, STORES_GROUP, offsets);
	foreach_ptr(Watermarks, marks, watermarks_find(client, all))
		((Topic *) marks->remote)->marks = marks;
	client_close(client);
}

static void
add_condition(StoreLag *lag, const Report *report)
{
	if (report->at != 0 && (lag->reported_at == 0 || report->at < lag->reported_at))
		lag->reported_at = report->at;
	if (lag->sqlstate == 0)
		lag->sqlstate = report->sqlstate;
	lag->has_quarantined |= report->has_quarantined;
	lag->reporter = report->reporter;
}

/*
 * A store may have given its positions in an earlier topic of the same name.  That shows if one is
 * past the end, or if all are at the end although the last message came after the report.
 */
static bool
is_of_former_topic(const Topic *topic, const Report *report)
{
	bool is_at_end = report->count == topic->marks->partitions;

	for (int i = 0; i < report->count; i++)
	{
		if (i >= topic->marks->partitions || report->positions[i] > topic->marks->ends[i])
			return true;
		is_at_end &= report->positions[i] == topic->marks->ends[i];
	}
	return is_at_end && report->at != 0 &&
		   topic->remote.stamp / 1000 > timestamptz_to_time_t(report->at) + CLOCK_SKEW_SECONDS;
}

/*
 * Add to the lag the messages of a topic that lie beyond a store's report, which may have no
 * positions.
 */
static void
add_messages(StoreLag *lag, const Topic *topic, const Report *report)
{
	const Watermarks *marks = topic->marks;
	bool is_void;

	lag->is_unserved |= topic->status->state == TOPIC_FAILED;
	lag->has_unsent |= topic->status->state == TOPIC_STALE;
	if (topic->remote.error != NULL)
	{
		lag->is_unserved = true;
		lag->is_known = false;
		return;
	}
	is_void = is_of_former_topic(topic, report);
	for (int i = 0; i < marks->partitions; i++)
	{
		int64 position = i < report->count && !is_void ? report->positions[i] : NOT_READ;

		lag->messages += marks->ends[i] - Max(position, marks->starts[i]);
		if (report->count == 0 && marks->ends[i] > marks->starts[i])
			lag->is_known = false;
	}
}

static StoreLag *
measure_lag(const Topic *topic)
{
	StoreLag *lag = palloc0(sizeof(StoreLag));
	Report *own = report_for_topic(topic->remote.topic);
	Report *shared = report_for_topic(NULL);

	lag->store = topic->status->store;
	foreach_ptr(GroupOffset, offset, topic->offsets)
	{
		if (offset->position < 0)
			continue;
		report_add_position(own, offset->partition, offset->position);
		foreach_ptr(Report, entry, report_read_note(offset->note))
		{
			if (strcmp(entry->topic, own->topic) == 0)
				own->at = Max(own->at, entry->at);
			else if (topic->shared != NULL &&
					 strcmp(entry->topic, topic->shared->remote.topic) == 0)
				shared = entry;
			else
				continue;
			add_condition(lag, entry);
		}
	}
	lag->is_known = own->count > 0;
	add_messages(lag, topic, own);
	if (topic->shared != NULL)
		add_messages(lag, topic->shared, shared);
	return lag;
}

/* A StoreLag for each open store.  This asks the brokers, as the sink's Kafka user. */
List *
lag_of_stores(const Dataset *dataset, const Dataset *feed)
{
	List *own = NIL;
	List *shared = NIL;
	List *lags = NIL;
	Topic *last = NULL;

	foreach_ptr(StoreStatus, status, sink_store_statuses(dataset, feed))
	{
		if (!status->is_shared)
			last = add_topic(&own, status);
		else if (last != NULL)
			last->shared = find_topic(&shared, status);
	}
	if (own != NIL)
		ask_brokers(dataset, own, shared);
	foreach_ptr(Topic, topic, own)
		lags = lappend(lags, measure_lag(topic));
	return lags;
}

/* The worst that holds for the store. */
const char *
lag_state(const StoreLag *lag)
{
	if (lag->is_unserved)
		return "unserved";
	if (lag->sqlstate != 0)
		return "failed";
	if (!lag->is_known)
		return "unreported";
	if (lag->has_quarantined)
		return "quarantined";
	if (lag->messages > 0 || lag->has_unsent)
		return "behind";
	return "caught up";
}
