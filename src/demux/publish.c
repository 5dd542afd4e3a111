/*
 * Publishing the entries of a feed or an outbox.
 *
 * A sink's position is a seq, and its roster lists the topics that have been sent all their entries
 * up to there.  Any other topic is sent those first.  Both are stored only once the brokers have
 * every message, so a failure leads to repeats and never to a loss.
 *
 * A message cannot be taken back, so only what has committed, and is on disk, is ever sent.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/flow.h"
#include "catalog/roster.h"
#include "demux/publish.h"
#include "demux/sender.h"
#include "demux/table.h"
#include "demux/topics.h"
#include "util/compat.h"
#include "util/role.h"

/* About how many messages a continuous update sends in one transaction. */
#define BATCH_MESSAGES 500000

typedef struct Publisher
{
	const Update *update;
	const Dataset *dataset;
	const Dataset *source; /* of the entries */
	Sink *sink;
	Snapshot snapshot;
	Tally *tally;

	Destination *destinations; /* those of stores first, in their order */
	int count;
	int store_count;
	int shared_count;

	Client *client;
	Sender *sender;
	int64 messages;
	Destination *only; /* that entries go to, or NULL */
} Publisher;

static void
list_destinations(Publisher *self)
{
	const Sink *sink = self->sink;
	List *stores =
		self->source == self->dataset ? NIL : roster_list(self->source->id, self->snapshot);

	self->destinations = palloc(sizeof(Destination) * (list_length(stores) + sink->copies + 1));
	foreach_ptr(char, store, stores)
		self->destinations[self->count++] =
			(Destination){topic_of_store(sink, store), store, sink->copies == 0, true};
	self->store_count = self->count;
	for (int i = 0; i < sink->copies; i++)
		self->destinations[self->count++] = (Destination){topic_of_copy(sink, i), NULL, true, true};
	if (self->source == self->dataset)
		self->destinations[self->count++] = (Destination){sink->topic, NULL, true, true};
	self->shared_count = sink->copies > 0 ? sink->copies : self->count;
}

static int
compare_topics(const ListCell *a, const ListCell *b)
{
	return strcmp(((Destination *) lfirst(a))->topic, ((Destination *) lfirst(b))->topic);
}

static List *
in_order_of_topics(const Publisher *self)
{
	List *sorted = NIL;

	for (int i = 0; i < self->count; i++)
		sorted = lappend(sorted, &self->destinations[i]);
	list_sort(sorted, compare_topics);
	for (int i = 1; i < self->count; i++)
	{
		const Destination *destination = list_nth(sorted, i);

		if (compare_topics(list_nth_cell(sorted, i - 1), list_nth_cell(sorted, i)) == 0)
			ereport(
				ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("sink %s would use topic \"%s\" twice", self->dataset->name,
					   destination->topic),
				errhint("Give topic and shared_topic different beginnings, or rename the store."));
	}
	return sorted;
}

/* Those of the destinations whose topics are listed.  Both lists are in the order of topics. */
static List *
with_topics(List *sorted, List *topics)
{
	List *found = NIL;
	int next = 0;

	foreach_ptr(Destination, destination, sorted)
	{
		while (next < list_length(topics) && strcmp(list_nth(topics, next), destination->topic) < 0)
			next++;
		if (next < list_length(topics) && strcmp(list_nth(topics, next), destination->topic) == 0)
			found = lappend(found, destination);
	}
	return found;
}

/*
 * A topic that has been deleted only leaves the roster now.  If we made it again and then failed,
 * it would pass for one that has everything.  Returns the other missing topics.
 */
static List *
set_deleted_aside(const Publisher *self, List *missing)
{
	List *others = NIL;
	List *deleted = NIL;

	foreach_ptr(Destination, destination, missing)
	{
		if (destination->is_new)
			others = lappend(others, destination->topic);
		else
		{
			destination->is_new = destination->is_deleted = true;
			deleted = lappend(deleted, destination->topic);
		}
	}
	if (deleted != NIL)
		event_warn(self->update, self->dataset, "topic deleted",
				   psprintf("topics that have been deleted: %d", list_length(deleted)),
				   psprintf("The first is \"%s\".", (char *) linitial(deleted)),
				   "The next refresh makes them again, and sends them all that they had.");
	return others;
}

static void
connect_and_create_topics(Publisher *self, List *sorted, bool has_new)
{
	const KafkaServer *server = kafka_server_get(self->sink->server, self->dataset->owner);
	TopicConfig config = topics_config(self->sink);
	List *topics = NIL;

	if (strcmp(self->sink->format, "avro") == 0)
		registry_require(server);
	self->client = producer_open(server, CLIENT_PRODUCER);
	if (!has_new && self->client->metadata != NULL)
		return;
	foreach_ptr(Destination, destination, sorted)
		topics = lappend(topics, destination->topic);
	topics =
		set_deleted_aside(self, with_topics(sorted, producer_find_missing(self->client, topics)));
	if (topics == NIL || producer_create_topics(self->client, topics, &config))
		return;
	client_close(self->client);
	self->client = producer_open(server, CLIENT_BARE_PRODUCER);
}

/* Others may have committed without waiting for the disk, and a crash would reuse their seqs. */
static void
flush_wal(void)
{
	char nothing = 0;

	XLogBeginInsert();
	XLogRegisterData(&nothing, sizeof(nothing));
	XLogFlush(XLogInsert(RM_XLOG_ID, XLOG_NOOP));
}

static void
send_to(Publisher *self, Destination *destination, const TupleTableSlot *entry)
{
	if (destination == NULL || destination->is_new)
		return;
	sender_send(self->sender, destination);
	self->messages++;
	*(entry->tts_isnull[ENTRY_VALUE] ? &self->tally->deleted : &self->tally->inserted) += 1;
}

static int
compare_store(const void *store, const void *destination)
{
	return strcmp(store, ((const Destination *) destination)->store);
}

static void
send_entry(TupleTableSlot *entry, void *arg)
{
	Publisher *self = arg;
	bool has_route = sender_load(self->sender, entry);

	self->tally->rows_in++;
	if (self->only == NULL)
		self->sink->position = DatumGetInt64(entry->tts_values[ENTRY_SEQ]);
	if (!has_route)
		return;
	if (self->only != NULL)
		send_to(self, self->only, entry);
	else if (!entry->tts_isnull[ENTRY_STORE])
		send_to(self,
				bsearch(TextDatumGetCString(entry->tts_values[ENTRY_STORE]), self->destinations,
						self->store_count, sizeof(Destination), compare_store),
				entry);
	else
	{
		for (int i = self->count - self->shared_count; i < self->count; i++)
			send_to(self, &self->destinations[i], entry);
	}
}

/* Any entry could be a shared one, so a batch is read in steps that are sure to stay near its size.
 */
static void
send_changes(Publisher *self, int64 last, int64 most)
{
	EntryRange range = {.up_to = last, .most = Max(most / Max(self->shared_count, 1), 1)};

	while (self->sink->position < last && self->messages < most)
	{
		range.after = self->sink->position;
		if (feed_table_read(self->source->relid, range, self->snapshot,
							(RowSink){send_entry, self}) < range.most)
			self->sink->position = last;
	}
}

/* Returns the topics that are now up to date. */
static List *
send_all(Publisher *self, int64 last, int64 most)
{
	List *topics = NIL;

	/* The first time, one pass serves all. */
	for (int i = 0; self->sink->position == 0 && i < self->count; i++)
		self->destinations[i].is_new = self->destinations[i].is_deleted;
	send_changes(self, last, most);
	for (int i = 0; i < self->count; i++)
	{
		Destination *destination = self->only = &self->destinations[i];
		EntryRange range = {destination->store, destination->with_shared, 0, self->sink->position,
							PG_INT64_MAX};

		if (destination->is_new && !destination->is_deleted && self->messages < most)
		{
			destination->is_new = false;
			(void) feed_table_read(self->source->relid, range, self->snapshot,
								   (RowSink){send_entry, self});
		}
		if (!destination->is_new)
			topics = lappend(topics, destination->topic);
	}
	producer_flush(self->client);
	self->tally->has_more = self->sink->position < last || list_length(topics) < self->count;
	return topics;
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

static void
publish(Publisher *self)
{
	bool is_continuous = self->update->is_continuous;
	int64 last = feed_table_last_seq(self->source->relid, self->snapshot);
	List *served = roster_list(self->dataset->id, NULL);
	List *sorted;
	int new_count;

	list_destinations(self);
	sorted = in_order_of_topics(self);
	new_count = self->count;
	foreach_ptr(Destination, destination, with_topics(sorted, served))
	{
		destination->is_new = false;
		new_count--;
	}
	if (last <= self->sink->position && new_count == 0 && list_length(served) == self->count)
		return;
	connect_and_create_topics(self, sorted, new_count > 0);
	self->sender = sender_create(self->sink, self->client, flow_list(self->source->id));
	flush_wal();
	(void) roster_set(self->dataset->id,
					  send_all(self, last, is_continuous ? BATCH_MESSAGES : PG_INT64_MAX));
	sink_save(self->sink);
	if (is_continuous && self->client->kind == CLIENT_PRODUCER)
		client_park(self->client);
	else
		client_close(self->client);
	self->tally->method = "incremental";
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
	Snapshot current = snapshot_register_current();
	Publisher self = {update,
					  dataset,
					  source,
					  sink_get(dataset->id),
					  is_settled ? RegisterSnapshot(current) : register_committed_snapshot(),
					  tally};
	bool has_waiting;

	if (check_enable_rls(source->relid, InvalidOid, true) == RLS_ENABLED)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot publish %s, whose row-level security applies to the owner of sink %s",
				   source->name, dataset->name),
			errhint("Give the sink to the owner of the feed."));

	/* The table may have no statistics yet, and only its indexes give the order for free. */
	role_set("enable_seqscan", "off");
	role_set("enable_bitmapscan", "off");
	publish(&self);
	has_waiting =
		!tally->has_more && feed_table_last_seq(source->relid, current) > self.sink->position;
	UnregisterSnapshot(self.snapshot);
	UnregisterSnapshot(current);
	return has_waiting;
}

/* Have every topic sent all its entries again. */
void
sink_start_over(Sink *sink)
{
	sink->position = 0;
	sink_save(sink);
	roster_remove(sink->dataset_id, NULL);
}
