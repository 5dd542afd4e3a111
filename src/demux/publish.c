/*
 * Publishing the entries of a feed or an outbox.
 *
 * A refresh looks at the topics (inspect.c), puts right what it did not write itself (repair.c),
 * and sends the new entries (dispatch.c).  Positions are stored only once the brokers have every
 * message, so a failure leads to repeats and never to a loss.
 *
 * A message cannot be taken back, so only what has committed, and is on disk, is ever sent.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "demux/claim.h"
#include "demux/dispatch.h"
#include "demux/inspect.h"
#include "demux/publish.h"
#include "demux/repair.h"
#include "demux/table.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/settings.h"

/* A continuous update inspects the topics at every fifth poll, or less often if they are many. */
#define POLLS_PER_INSPECTION 5
#define INSPECTION_MS_PER_TOPIC 10

#define FAILED_TOPIC_HINT                                                                          \
	"Nothing is lost.  The view dlt.store_topics lists the topics, which catch up once the cause " \
	"is gone."

typedef struct NextInspection
{
	int32 dataset_id;
	TimestampTz at;
} NextInspection;

/* When this process is to inspect the sink's topics again; 0 at first. */
static TimestampTz *
next_inspection(const Dataset *dataset)
{
	static HTAB *times = NULL;
	HASHCTL control = {.keysize = sizeof(int32), .entrysize = sizeof(NextInspection)};
	NextInspection *entry;
	bool is_known;

	if (times == NULL)
		times = hash_create("dlt sinks", 16, &control, HASH_ELEM | HASH_BLOBS);
	entry = hash_search(times, &dataset->id, HASH_ENTER, &is_known);
	if (!is_known)
		entry->at = 0;
	return &entry->at;
}

static void
schedule_next_inspection(const Publisher *self)
{
	int64 milliseconds = Max((int64) dlt_poll_interval * POLLS_PER_INSPECTION,
							 (int64) self->destinations->count * INSPECTION_MS_PER_TOPIC);

	*next_inspection(self->dataset) =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

static bool
must_inspect(const Publisher *self)
{
	if (!self->update->is_continuous || self->sink->takes_over ||
		*next_inspection(self->dataset) <= GetCurrentTimestamp())
		return true;
	for (int i = 0; i < self->destinations->count; i++)
	{
		const Destination *destination = &self->destinations->all[i];

		if (!destination->remote.had_error &&
			(destination->is_doubtful || destination->stored->position != IN_STEP))
			return true;
	}
	return false;
}

/*
 * Flush all WAL so far.  Others may have committed without waiting for the disk, and a crash would
 * undo that.
 */
static void
flush_wal(void)
{
	char nothing = 0;

	XLogBeginInsert();
	XLogRegisterData(&nothing, sizeof(nothing));
	XLogFlush(XLogInsert(RM_XLOG_ID, XLOG_NOOP));
}

/* Does any topic lack entries, or have messages to be read back? */
static bool
has_work(const Publisher *self)
{
	int64 goal = Max(self->last_seq, self->sink->position);

	foreach_ptr(Destination, destination, self->producer.remotes)
	{
		if (destination_is_served(destination) &&
			(destination->position < goal || destination->read_from != NULL ||
			 destination->stored->held_count > 0 || destination->reset_seq != 0))
			return true;
	}
	return false;
}

/*
 * Raise an error if the topics of all stores have failed, or the one topic of a sink without
 * stores.
 */
static void
require_some_topic(const Publisher *self)
{
	const RemoteTopic *first = &self->destinations->all[0].remote;

	for (int i = 0; i < Max(self->destinations->store_count, 1); i++)
	{
		if (self->destinations->all[i].remote.error == NULL)
			return;
	}
	ereport(ERROR, errcode(first->sqlstate), errmsg("%s", first->error),
			errhint("Nothing is lost.  Check topic_config, the topic's settings and the Kafka "
					"user's rights."));
}

/*
 * Warn of topics that lack entries: in the event log once for each error, and to a caller every
 * time.
 */
static void
report_errors(const Publisher *self, List *newly_failed)
{
	const char *first = NULL;
	const char *message;
	int count = 0;

	for (int i = self->destinations->count - 1; i >= 0; i--)
	{
		const char *error = destination_error(&self->destinations->all[i]);

		if (error == NULL)
			continue;
		first = error;
		count++;
	}
	if (count == 0)
		return;
	message = psprintf("topics that lack entries: %d", count);
	if (newly_failed != NIL)
		event_warn(self->update, self->dataset, "topic trouble", message,
				   psprintf("For one, %s", destination_error(linitial(newly_failed))),
				   FAILED_TOPIC_HINT);
	else if (!self->update->is_continuous)
		ereport(WARNING, errcode(ERRCODE_WARNING), errmsg("%s: %s", self->dataset->name, message),
				errdetail("For one, %s", first), errhint(FAILED_TOPIC_HINT));
}

/*
 * Park or close the client.  The library remembers what it has learned of a topic, so one that has
 * failed needs a new client.
 */
static void
disconnect(const Publisher *self)
{
	Client *client = self->producer.client;
	bool is_reusable = self->update->is_continuous && client->kind == CLIENT_PRODUCER;

	foreach_ptr(Destination, destination, self->producer.remotes)
	{
		const RemoteTopic *remote = &destination->remote;

		is_reusable &= remote->error == NULL || remote->handle == NULL;

		/* Somebody else writes there, or the topic has been made anew. */
		if (remote->is_interleaved && remote->error == NULL)
		{
			*next_inspection(self->dataset) = 0;
			self->tally->has_more = true;
		}
	}
	if (is_reusable)
		client_park(client);
	else
		client_close(client);
}

/* A client that has written to a topic would take its successor of the same name for that one. */
static void
reconnect_if_made_anew(Publisher *self)
{
	ClientKind kind = self->producer.client->kind;

	foreach_ptr(Destination, destination, self->producer.remotes)
	{
		if (!destination->is_made_anew)
			continue;
		client_close(self->producer.client);
		self->producer.client = producer_connect(self->server, kind);
		return;
	}
}

/*
 * Stop the sink in favour of a rival writer.  Only its lost_topic is stored, so that a resumed sink
 * finds all this again.
 */
static void
give_way(const Publisher *self)
{
	Sink *sink = sink_get(self->dataset->id);

	sink->lost_topic = self->sink->lost_topic;
	sink_save(sink);
	client_close(self->producer.client);
	event_warn(self->update, self->dataset, "sink stopped", claim_why_stopped(self->dataset, sink),
			   NULL, "If the other is the right one, drop this sink.");

	/* A pipeline's next job then fails, and notifies. */
	self->tally->has_more = true;
}

/*
 * Connect, inspect the topics if asked, repair them, and send.  Returns false if the sink has had
 * to stop.
 */
static bool
exchange_messages(Publisher *self, bool inspects)
{
	Sender *sender;

	self->server = kafka_server_get(self->sink->server, self->dataset->owner);
	self->format = message_format_by_name(self->sink->format);
	if (self->format == NULL)
		elog(ERROR, "unrecognized format of a sink: \"%s\"", self->sink->format);
	registry_require(self->server, self->format);
	self->producer.client = producer_connect(self->server, CLIENT_PRODUCER);
	if (inspects)
	{
		inspect_topics(self);
		reconnect_if_made_anew(self);
	}
	if (has_work(self))
	{
		sender = sender_create(self);
		flush_wal();
		repair_topics(self, sender);
		if (self->sink->lost_topic != NULL)
		{
			give_way(self);
			return false;
		}
		dispatch_entries(self, sender);
	}
	require_some_topic(self);
	if (inspects)
	{
		claim_settle(self->sink);
		schedule_next_inspection(self);
	}
	disconnect(self);
	return true;
}

/* A sink with a new claim sends at least its last entry again, so that a rival learns of it. */
static void
prepare_claim(const Publisher *self)
{
	Sink *sink = self->sink;

	claim_prepare(sink);
	if (sink->takes_over && sink->position > 0 && sink->position == self->last_seq)
	{
		sink->seq_floor = Max(sink->seq_floor, sink->position);
		sink->position--;
	}
}

static void
publish(Publisher *self)
{
	Sink *sink = self->sink;
	const Sink before = *sink;
	bool inspects;

	prepare_claim(self);
	self->destinations = destinations_list(self->dataset, self->source, sink, self->snapshot);
	destinations_check(self->destinations, self->dataset);
	inspects = must_inspect(self);
	if (!inspects && sink->position >= self->last_seq && self->destinations->obsolete == NIL)
		return;

	/* Topics that have failed are tried again only with an inspection. */
	if (!inspects)
	{
		for (int i = 0; i < self->destinations->count; i++)
			self->destinations->all[i].is_left_out = self->destinations->all[i].remote.had_error;
	}

	self->producer.remotes = destinations_served(self->destinations);
	if (self->producer.remotes == NIL)
	{
		/* A new claim waits until there is a topic to make it in. */
		*sink = before;
		sink->position = Max(sink->position, self->last_seq);
	}
	else if (!exchange_messages(self, inspects))
		return;

	report_errors(self, destinations_save(self->destinations, sink));
	if (sink->position != before.position || sink->seq_floor != before.seq_floor ||
		sink->claim != before.claim)
		sink_save(sink);
	if (sink->position != before.position || self->tally->inserted + self->tally->deleted > 0)
		self->tally->method = METHOD_INCREMENTAL;
}

/* Register a copy of the active snapshot that sees none of this transaction's own writes. */
static Snapshot
register_committed_snapshot(void)
{
	Snapshot snapshot;

	PushCopiedSnapshot(GetActiveSnapshot());
	GetActiveSnapshot()->curcid = FirstCommandId;
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return snapshot;
}

/*
 * Is the sink stopped?  That is an error in a worker, whose transaction is the sink's alone.
 * Elsewhere it is a warning, since a copy of a database should be able to refresh its other
 * datasets.
 */
static bool
is_stopped(const Dataset *dataset, const Sink *sink)
{
	const char *why = claim_why_stopped(dataset, sink);

	if (why != NULL)
		ereport(MyBackendType == B_BG_WORKER ? ERROR : WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("%s", why),
				errhint("Resuming it stops any other copy.  If this one is not to publish, drop "
						"the sink."));
	return why != NULL;
}

/*
 * The source is a feed, or the sink itself if it has an outbox.  is_settled tells that what this
 * transaction wrote there follows from committed changes alone.  The caller holds the sink's lock
 * and acts as its owner.  Returns whether there are entries that have to wait for the commit.
 */
bool
sink_publish(const Update *update, const Dataset *dataset, const Dataset *source, bool is_settled,
			 Tally *tally)
{
	Publisher self = {update, dataset, source, sink_get(dataset->id), .tally = tally};
	Snapshot current;

	if (check_enable_rls(source->relid, InvalidOid, true) == RLS_ENABLED)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot publish %s, whose row-level security applies to the owner of sink %s",
				   source->name, dataset->name),
			errhint("Give the sink to the owner of the feed."));
	if (is_stopped(dataset, self.sink))
		return false;

	/* The table may have no statistics yet, and only its indexes give the order for free. */
	guc_override("enable_seqscan", "off");
	guc_override("enable_bitmapscan", "off");
	current = snapshot_register_current();
	self.snapshot = is_settled ? RegisterSnapshot(current) : register_committed_snapshot();
	self.last_seq = feed_table_last_seq(source->relid, self.snapshot);
	self.has_waiting = !is_settled && feed_table_last_seq(source->relid, current) > self.last_seq;
	publish(&self);
	UnregisterSnapshot(self.snapshot);
	UnregisterSnapshot(current);
	return self.has_waiting && !tally->has_more;
}

/* Have one topic, or with NULL each, sent all its entries again.  What it has stays known. */
void
sink_start_topic_over(const Sink *sink, const char *topic)
{
	foreach_ptr(SinkTopic, stored, sink_topic_list(sink->dataset_id, topic))
	{
		stored->position = 0;
		stored->held_count = 0;
		stored->error = NULL;
		sink_topic_save(stored);
	}
}

/* Have every topic sent all its entries again, in one pass.  This saves the sink. */
void
sink_start_over(Sink *sink)
{
	sink->position = 0;
	sink_save(sink);
	sink_start_topic_over(sink, NULL);
}
