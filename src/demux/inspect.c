/*
 * Finding what has become of a sink's topics.
 *
 * A topic is not trusted by its name.  The sink stores the offsets up to which it knows each one,
 * and the latest timestamp before them.  A topic that ends earlier, or has a later message before
 * those offsets, has been made anew; one whose start has moved has lost messages.  Both are filled
 * again.  Messages beyond the known offsets are left for repair.c to read.
 *
 * No message is fetched here, so a sink that is idle asks only a few questions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "catalog/flow.h"
#include "demux/inspect.h"
#include "demux/numbering.h"
#include "demux/topics.h"
#include "kafka/watermarks.h"
#include "util/compat.h"

/* The library's embedded broker makes a topic when a client that allows it asks about it. */
static void
create_by_asking(Publisher *self, List *missing)
{
	client_close(self->producer.client);
	self->producer.client = producer_connect(self->server, CLIENT_BARE_PRODUCER);
	foreach_ptr(RemoteTopic, remote, missing)
		(void) client_topic(self->producer.client, remote->topic);
	client_fetch_metadata(self->producer.client, false);
}

static void
create_missing(Publisher *self)
{
	List *missing = watermarks_find_missing(self->producer.client, self->producer.remotes);
	TopicConfig config = topics_config(self->sink);

	if (missing == NIL)
		return;
	if (admin_is_offered(self->producer.client))
	{
		List *hidden = admin_create_topics(self->producer.client, missing, &config);

		/* The brokers do not list a topic that is forbidden to us, but this request says so. */
		(void) admin_read_settings(self->producer.client, hidden, topics_setting_names());
	}
	else
		create_by_asking(self, missing);

	/* A topic that has just been made is worth waiting for. */
	foreach_ptr(RemoteTopic, remote, missing)
		remote->had_error = false;
	client_fetch_metadata(self->producer.client, true);
}

/*
 * Give topics the settings that keep deletes.  Some may have gone already, so the topics are read
 * back.
 */
static void
mend_settings(const Publisher *self, List *destinations, bool with_policy)
{
	admin_change_settings(self->producer.client, destinations, topics_safe_settings(with_policy));
	foreach_ptr(Destination, destination, destinations)
		destination->is_doubtful = true;
}

/*
 * A compacted topic is made to keep its deletes.  One that drops messages by age or size is
 * refused, since others may rely on that, unless the sink's own topic_config has made it so.
 */
static void
check_settings(const Publisher *self)
{
	List *remotes = remote_topics_without_error(self->producer.remotes);
	List *answers = admin_read_settings(self->producer.client, remotes, topics_setting_names());
	bool may_compact = topics_why_entries_are_lost(self->sink->topic_config, false) != NULL;
	List *forgetful = NIL;
	List *uncompacted = NIL;

	foreach_ptr(RemoteTopic, remote, remotes)
	{
		List *settings = list_nth(answers, foreach_current_index(remote));
		const char *why = topics_why_entries_are_lost(settings, true);

		if (remote->error != NULL)
			continue;
		remote->max_bytes = topics_max_bytes(settings);
		if (why != NULL && may_compact)
			uncompacted = lappend(uncompacted, remote);
		else if (why != NULL)
		{
			remote->sqlstate = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
			remote->error = psprintf("topic \"%s\" would lose entries, since %s;"
									 " set its cleanup.policy to compact",
									 remote->topic, why);
		}
		else if (topics_forget_deletes(settings))
			forgetful = lappend(forgetful, remote);
	}
	mend_settings(self, uncompacted, true);
	mend_settings(self, forgetful, false);
}

/* Have a topic read back if it has messages of a record that had no route then, and has one now. */
static void
check_routes(const Publisher *self)
{
	foreach_ptr(Flow, flow, flow_list(self->source->id))
	{
		foreach_ptr(Destination, destination, self->producer.remotes)
		{
			if (flow->kind == FLOW_ROUTE && destination_has_other_record(destination, flow->name))
				destination->is_doubtful = true;
		}
	}
}

static bool
is_made_anew(const SinkTopic *stored, const Watermarks *marks)
{
	if (marks->partitions < stored->partitions)
		return true;
	for (int i = 0; i < stored->partitions; i++)
	{
		if (marks->ends[i] < stored->ends[i] ||
			(marks->later[i] >= 0 && marks->later[i] < stored->ends[i]))
			return true;
	}
	return false;
}

/* Decide what is to be read back.  Returns whether the topic has lost what it was sent. */
static bool
plan_readback(Destination *destination, const Watermarks *marks, bool heeds_starts)
{
	const SinkTopic *stored = destination->stored;
	int64 *from = palloc(sizeof(int64) * marks->partitions);
	bool has_unread = false;
	bool has_lost;

	destination->start_sum = 0;
	if (heeds_starts)
	{
		for (int i = 0; i < marks->partitions; i++)
			destination->start_sum += marks->starts[i];
	}
	destination->is_made_anew = is_made_anew(stored, marks);
	has_lost = destination->is_made_anew ||
			   (stored->partitions > 0 && destination->start_sum != stored->start_sum);
	destination->is_read_whole = has_lost || stored->partitions == 0 || destination->is_doubtful;

	for (int i = 0; i < marks->partitions; i++)
	{
		from[i] = marks->starts[i];
		if (!destination->is_read_whole && i < stored->partitions)
			from[i] = Max(from[i], stored->ends[i]);
		has_unread |= from[i] < marks->ends[i];
	}
	if (has_unread)
		destination->read_from = from;
	if (has_lost || (destination->is_read_whole && !has_unread))
		destination_start_over(destination);

	if (destination->is_read_whole)
	{
		destination->remote.stamp = 0;
		destination->other_records = NIL;
	}
	destination->remote.partitions = marks->partitions;
	destination->remote.ends = marks->ends;
	destination->server_start = PgStartTime;
	destination->is_doubtful = false;
	return has_lost;
}

/*
 * If this server has not seen the topic before, its stores may hold rows and numbers from a lost
 * history, of which the topic no longer tells.  It is then filled above all those numbers, and
 * resets remove what stays below.
 */
static void
prepare_refill(const Publisher *self, List *remotes)
{
	Sink *sink = self->sink;
	int64 reset_seq = Max(numbering_above_lost(self->source), sink->seq_floor + 1);

	/* A copy that has run beside this database may have begun a later era. */
	if (sink->takes_over)
		reset_seq = Max(reset_seq, numbering_clock());
	foreach_ptr(Destination, destination, remotes)
	{
		if (destination->stored->server_start != PgStartTime)
			destination->reset_seq = sink->seq_floor = reset_seq;
	}
	event_warn(self->update, self->dataset, "topic refilled",
			   psprintf("topics that have been deleted or emptied: %d", list_length(remotes)),
			   psprintf("The first is \"%s\".", ((RemoteTopic *) linitial(remotes))->topic),
			   "Nothing is lost.  They are sent all their entries again.");
}

/* Make the missing topics, check all, and note in each destination what it needs. */
void
inspect_topics(Publisher *publisher)
{
	Producer *producer = &publisher->producer;
	List *emptied = NIL;
	List *all_marks;
	bool is_real;

	create_missing(publisher);
	all_marks = watermarks_find(producer->client, remote_topics_without_error(producer->remotes));

	/* The embedded broker has no settings, and keeps only a topic's latest messages. */
	is_real = admin_is_offered(producer->client);
	if (is_real)
		check_settings(publisher);
	check_routes(publisher);
	foreach_ptr(Watermarks, marks, all_marks)
	{
		if (marks->remote->error == NULL &&
			plan_readback((Destination *) marks->remote, marks, is_real))
			emptied = lappend(emptied, marks->remote);
	}
	if (emptied != NIL)
		prepare_refill(publisher, emptied);
}
