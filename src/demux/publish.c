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

/* A continuous update looks at the topics at every fifth poll, or less often if they are many. */
#define POLLS_PER_LOOK 5
#define LOOK_MS_PER_TOPIC 10

#define TROUBLE_HINT                                                                               \
	"Nothing is lost.  The view dlt.store_topics lists the topics, which catch up once the cause " \
	"is gone."

typedef struct NextLook
{
	int32 dataset_id;
	TimestampTz at;
} NextLook;

/* When this process is to look at the sink's topics again; 0 at first. */
static TimestampTz *
next_look(const Dataset *dataset)
{
	static HTAB *looks = NULL;
	HASHCTL control = {.keysize = sizeof(int32), .entrysize = sizeof(NextLook)};
	NextLook *look;
	bool is_known;

	if (looks == NULL)
		looks = hash_create("dlt sinks", 16, &control, HASH_ELEM | HASH_BLOBS);
	look = hash_search(looks, &dataset->id, HASH_ENTER, &is_known);
	if (!is_known)
		look->at = 0;
	return &look->at;
}

static void
put_off_next_look(const Publisher *self)
{
	int64 milliseconds = Max((int64) dlt_poll_interval * POLLS_PER_LOOK,
							 (int64) self->destinations->count * LOOK_MS_PER_TOPIC);

	*next_look(self->dataset) = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

static bool
must_look(const Publisher *self)
{
	if (!self->update->is_continuous || self->sink->takes_over ||
		*next_look(self->dataset) <= GetCurrentTimestamp())
		return true;
	for (int i = 0; i < self->destinations->count; i++)
	{
		const Destination *destination = &self->destinations->all[i];

		if (!destination->outlet.had_trouble &&
			(destination->is_doubtful || destination->stored->position != IN_STEP))
			return true;
	}
	return false;
}

/* Others may have committed without waiting for the disk, and a crash would undo that. */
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

	foreach_ptr(Destination, destination, self->producer.outlets)
	{
		if (destination_is_served(destination) &&
			(destination->position < goal || destination->read_from != NULL ||
			 destination->stored->held_count > 0 || destination->reset_seq != 0))
			return true;
	}
	return false;
}

/* With no store left to serve, the refresh has failed.  A sink without stores goes by its one
 * topic. */
static void
require_some_topic(const Publisher *self)
{
	const Outlet *first = &self->destinations->all[0].outlet;

	for (int i = 0; i < Max(self->destinations->store_count, 1); i++)
	{
		if (self->destinations->all[i].outlet.trouble == NULL)
			return;
	}
	ereport(ERROR, errcode(first->sqlstate), errmsg("%s", first->trouble),
			errhint("Nothing is lost.  Check topic_config, the topic's settings and the Kafka "
					"user's rights."));
}

/* The event log gets each trouble once, and a caller hears of it every time. */
static void
report_trouble(const Publisher *self, List *newly_failed)
{
	const char *first = NULL;
	const char *message;
	int count = 0;

	for (int i = self->destinations->count - 1; i >= 0; i--)
	{
		const char *error = destination_error(&self->destinations->all[i]);

		count += error != NULL;
		first = error ? error : first;
	}
	if (count == 0)
		return;
	message = psprintf("topics that lack entries: %d", count);
	if (newly_failed != NIL)
		event_warn(self->update, self->dataset, "topic trouble", message,
				   psprintf("For one, %s", destination_error(linitial(newly_failed))),
				   TROUBLE_HINT);
	else if (!self->update->is_continuous)
		ereport(WARNING, errcode(ERRCODE_WARNING), errmsg("%s: %s", self->dataset->name, message),
				errdetail("For one, %s", first), errhint(TROUBLE_HINT));
}

/* The library remembers what it has learned of a topic, so one that changed needs a new client. */
static void
disconnect(const Publisher *self)
{
	Client *client = self->producer.client;
	bool is_reusable = self->update->is_continuous && client->kind == CLIENT_PRODUCER;

	foreach_ptr(Destination, destination, self->producer.outlets)
	{
		const Outlet *outlet = &destination->outlet;

		is_reusable &= outlet->trouble == NULL || outlet->handle == NULL;

		/* Somebody else writes there, or the topic has been made anew. */
		if (outlet->is_interleaved && outlet->trouble == NULL)
		{
			*next_look(self->dataset) = 0;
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

	foreach_ptr(Destination, destination, self->producer.outlets)
	{
		if (!destination->is_made_anew)
			continue;
		client_close(self->producer.client);
		self->producer.client = producer_connect(self->server, kind);
		return;
	}
}

/* Only the sink's lost_topic is stored, so that a resumed sink finds all this again. */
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

/* Returns false if the sink has had to stop. */
static bool
exchange_messages(Publisher *self, bool looks)
{
	Sender *sender;

	self->server = kafka_server_get(self->sink->server, self->dataset->owner);
	self->format = message_format_by_name(self->sink->format);
	if (self->format == NULL)
		elog(ERROR, "unrecognized format of a sink: \"%s\"", self->sink->format);
	registry_require(self->server, self->format);
	self->producer.client = producer_connect(self->server, CLIENT_PRODUCER);
	if (looks)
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
	if (looks)
	{
		claim_settle(self->sink);
		put_off_next_look(self);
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
	bool looks;

	prepare_claim(self);
	self->destinations = destinations_list(self->dataset, self->source, sink, self->snapshot);
	destinations_check(self->destinations, self->dataset);
	looks = must_look(self);
	if (!looks && sink->position >= self->last_seq && self->destinations->obsolete == NIL)
		return;
	for (int i = 0; !looks && i < self->destinations->count; i++)
		self->destinations->all[i].is_left_out = self->destinations->all[i].outlet.had_trouble;

	self->producer.outlets = destinations_served(self->destinations);
	if (self->producer.outlets == NIL)
	{
		/* A new claim waits until there is a topic to make it in. */
		*sink = before;
		sink->position = Max(sink->position, self->last_seq);
	}
	else if (!exchange_messages(self, looks))
		return;

	report_trouble(self, destinations_save(self->destinations, sink));
	if (sink->position != before.position || sink->seq_floor != before.seq_floor ||
		sink->claim != before.claim)
		sink_save(sink);
	if (sink->position != before.position || self->tally->inserted + self->tally->deleted > 0)
		self->tally->method = METHOD_INCREMENTAL;
}

/* One that sees nothing of this transaction's own. */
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
 * A worker's transaction is the sink's alone, so it can fail.  A caller's may have other datasets,
 * and a copy of a database should be able to refresh those.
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
