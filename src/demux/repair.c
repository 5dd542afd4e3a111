/*
 * Putting right what a sink's topics have and should not.
 *
 * A topic's unknown messages are from a history that a failover has lost, from another copy of the
 * database, or from an earlier sink.  They are sorted together with the entries by topic and key,
 * and each key's last message is compared with its last entry.  If they differ, the entry is sent
 * again; if there is no entry, a tombstone is.  A topic that is read whole is also sent the entries
 * that it lacks.  Entries beyond a topic's position are left to be sent as usual.
 *
 * Keys are compared as they are encoded, so no message is decoded.  A store may take two such keys
 * for one, as with 1.0 and 1.00, so all deletes go out before any row does.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/bloomfilter.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "demux/numbering.h"
#include "demux/readback.h"
#include "demux/repair.h"
#include "demux/table.h"
#include "format/document/schemas.h"
#include "format/message/extras.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/sorter.h"

/* A sorted row has the columns of an entry, and then these.  A message has a record and a seq. */
enum
{
	SORT_DESTINATION = ENTRY_COLUMNS,
	SORT_KEY,	  /* as it is encoded, less the id of any schema */
	SORT_KIND,	  /* a RowKind */
	SORT_RAW_KEY, /* of a message */
	SORT_COLUMNS
};

typedef enum RowKind
{
	KIND_ENTRY,
	KIND_LIVE_MESSAGE,
	KIND_TOMBSTONE,
	KIND_AGED_TOMBSTONE /* the brokers may have fixed the time at which they remove it */
} RowKind;

/* Brokers compact only closed segments, and by default a segment stays open for a week. */
#define AGED_MS (INT64CONST(1000) * SECS_PER_HOUR)

typedef struct Repair
{
	Publisher *publisher;
	Sender *sender;
	MemoryContext context;
	int64 now_ms;

	TupleDesc desc;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	bloom_filter *keys; /* of the messages */
	List *compared;		/* the destinations that are read whole, or gave any message */
	List *receivers;	/* those of them that get the entries which are being read */
	List *routes_read;	/* the routes that any of those entries were of */

	RowKey *key;			 /* what the sorted rows are grouped by */
	TupleTableSlot *entry;	 /* the last of the present group, or empty */
	TupleTableSlot *message; /* likewise */
	Tuplestorestate *rows;	 /* the entries to send after the deletes */
	const Destination *first_repaired;
} Repair;

static void
set_column(TupleTableSlot *row, int column, Datum value)
{
	row->tts_values[column] = value;
	row->tts_isnull[column] = false;
}

/* Complete self->input, and add it to the sort. */
static void
put_row(const Repair *self, const Destination *destination, Slice key, RowKind kind)
{
	set_column(self->input, SORT_DESTINATION,
			   Int32GetDatum((int32) (destination - self->publisher->destinations->all)));
	set_column(self->input, SORT_KEY, slice_to_bytea(key));
	set_column(self->input, SORT_KIND, Int32GetDatum(kind));
	tuplesort_puttupleslot(self->sort, self->input);
}

static void
take_message(Destination *destination, const Message *message, const Flow *route, int64 seq,
			 void *arg)
{
	Repair *self = arg;
	Slice key = schemas_without_frame(message->key);
	RowKind kind = KIND_LIVE_MESSAGE;

	if (message->value.data == NULL)
		kind = message->timestamp < self->now_ms - AGED_MS ? KIND_AGED_TOMBSTONE : KIND_TOMBSTONE;
	ExecStoreAllNullTuple(self->input);
	set_column(self->input, ENTRY_RECORD, CStringGetTextDatum(route->name));
	set_column(self->input, ENTRY_SEQ, Int64GetDatum(seq));
	set_column(self->input, SORT_RAW_KEY, slice_to_bytea(message->key));
	put_row(self, destination, key, kind);
	bloom_add_element(self->keys, (unsigned char *) unconstify(char *, key.data), key.length);

	/* The topics are read one after another. */
	if (!destination->is_read_whole &&
		(self->compared == NIL || llast(self->compared) != destination))
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->compared = lappend(self->compared, destination);
		MemoryContextSwitchTo(previous);
	}
}

static void
note_route_read(Repair *self, const Flow *route)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);

	if (route != NULL)
		self->routes_read = list_append_unique_int(self->routes_read, route->id);
	MemoryContextSwitchTo(previous);
}

static void
take_entry(TupleTableSlot *entry, void *arg)
{
	Repair *self = arg;
	bool may_have_message;
	int64 seq;
	Slice key;

	if (!sender_load(self->sender, entry))
		return;
	note_route_read(self, sender_route(self->sender));
	key = schemas_without_frame(sender_key(self->sender));
	seq = DatumGetInt64(entry->tts_values[ENTRY_SEQ]);
	may_have_message = !bloom_lacks_element(
		self->keys, (unsigned char *) unconstify(char *, key.data), key.length);

	foreach_ptr(Destination, destination, self->receivers)
	{
		bool is_due = seq <= destination->position;

		if (!may_have_message && !(destination->is_read_whole && is_due))
			continue;

		/* An entry that is yet to be sent only has to show that its key exists. */
		ExecStoreAllNullTuple(self->input);
		for (int i = is_due ? 0 : ENTRY_SEQ; i < ENTRY_COLUMNS; i++)
		{
			self->input->tts_values[i] = entry->tts_values[i];
			self->input->tts_isnull[i] = entry->tts_isnull[i];
		}
		put_row(self, destination, key, KIND_ENTRY);
	}
}

static void
read_entries(Repair *self, const char *store, List *receivers)
{
	const Publisher *publisher = self->publisher;
	EntryRange range = {store, store == NULL, 0, PG_INT64_MAX, PG_INT64_MAX};

	self->receivers = receivers;
	if (receivers != NIL)
		(void) feed_table_read(publisher->source->relid, range, publisher->snapshot,
							   (RowSink){take_entry, self});
}

static void
sort_entries(Repair *self)
{
	List *with_shared = NIL;

	foreach_ptr(Destination, destination, remote_topics_without_error(self->compared))
	{
		if (destination->store != NULL)
			read_entries(self, destination->store, list_make1(destination));
		if (destination->with_shared)
			with_shared = lappend(with_shared, destination);
	}
	read_entries(self, NULL, with_shared);
}

static Destination *
destination_of(const Repair *self, const TupleTableSlot *row)
{
	return &self->publisher->destinations->all[DatumGetInt32(row->tts_values[SORT_DESTINATION])];
}

static int64
seq_of(const TupleTableSlot *row)
{
	return DatumGetInt64(row->tts_values[ENTRY_SEQ]);
}

static bool
is_of_kind(const TupleTableSlot *row, RowKind kind)
{
	return !TTS_EMPTY(row) && DatumGetInt32(row->tts_values[SORT_KIND]) == (int32) kind;
}

/* Have the next message outrank the present group's. */
static void
outrank_message(Repair *self)
{
	Sink *sink = self->publisher->sink;

	sink->seq_floor = Max(sink->seq_floor, seq_of(self->message));
	if (self->first_repaired == NULL)
		self->first_repaired = destination_of(self, self->message);
}

/*
 * Have all topics sent all their entries again.  That is needed after a delete which may hit a row
 * that a store has under another encoding, or from another topic.
 */
static void
send_everything_again(const Repair *self)
{
	const Destinations *destinations = self->publisher->destinations;

	for (int i = 0; i < destinations->count; i++)
		destination_start_over(&destinations->all[i]);
}

/* Send a tombstone for a key that has a live message and no entry. */
static void
delete_stray_key(Repair *self)
{
	const Publisher *publisher = self->publisher;
	const Datum *values = self->message->tts_values;
	Destination *destination = destination_of(self, self->message);
	const bytea *raw_key = DatumGetByteaPP(values[SORT_RAW_KEY]);
	Slice key = {VARDATA_ANY(raw_key), (int) VARSIZE_ANY_EXHDR(raw_key)};
	const Flow *route =
		flow_by_name(publisher->source->id, TextDatumGetCString(values[ENTRY_RECORD]));

	/* The route's first entries may be yet to come, or to commit. */
	if (route == NULL || ((route->signature == NULL || publisher->has_waiting) &&
						  !list_member_int(self->routes_read, route->id)))
	{
		destination->is_doubtful = true;
		return;
	}
	outrank_message(self);
	sender_send_tombstone(self->sender, destination, route->name, key);
	if (route_goes_elsewhere(route, publisher->sink, destination) ||
		schemas_is_framed(key) != publisher->format->needs_registry)
		send_everything_again(self);
}

/*
 * Send a key's delete again if a live message has undone it, or if a topic that is read whole has
 * no recent tombstone for it.
 */
static void
repeat_delete(Repair *self)
{
	Destination *destination = destination_of(self, self->entry);
	bool is_undone = is_of_kind(self->message, KIND_LIVE_MESSAGE);

	if (!is_undone && (!destination->is_read_whole || is_of_kind(self->message, KIND_TOMBSTONE)))
		return;
	(void) sender_load(self->sender, self->entry);
	if (is_undone)
		outrank_message(self);
	else
		sender_keep_seq(self->sender);
	sender_send(self->sender, destination);
	if (is_undone &&
		route_goes_elsewhere(sender_route(self->sender), self->publisher->sink, destination))
		send_everything_again(self);
}

/* Queue a key's row to be sent again, unless its last message is that very entry. */
static void
repeat_row(Repair *self)
{
	if (TTS_EMPTY(self->message))
	{
		if (destination_of(self, self->entry)->is_read_whole)
			tuplestore_puttupleslot(self->rows, self->entry);
	}
	else if (!is_of_kind(self->message, KIND_LIVE_MESSAGE) ||
			 seq_of(self->message) != seq_of(self->entry))
	{
		outrank_message(self);
		tuplestore_puttupleslot(self->rows, self->entry);
	}
}

/* Any row of the present group, or an empty slot before the first. */
static TupleTableSlot *
group_row(const Repair *self)
{
	return TTS_EMPTY(self->entry) ? self->message : self->entry;
}

/* Compare the last entry and the last message of one key in one topic, and put the topic right. */
static void
end_group(Repair *self)
{
	TupleTableSlot *entry = self->entry;

	if (!TTS_EMPTY(group_row(self)) && destination_is_served(destination_of(self, group_row(self))))
	{
		if (TTS_EMPTY(entry))
		{
			if (is_of_kind(self->message, KIND_LIVE_MESSAGE))
				delete_stray_key(self);
		}
		else if (seq_of(entry) <= destination_of(self, entry)->position)
		{
			if (entry->tts_isnull[ENTRY_VALUE])
				repeat_delete(self);
			else
				repeat_row(self);
		}
	}
	ExecClearTuple(self->entry);
	ExecClearTuple(self->message);
}

static void
take_sorted(TupleTableSlot *row, void *arg)
{
	Repair *self = arg;

	slot_getallattrs(row);
	if (!TTS_EMPTY(group_row(self)) && !row_key_equal(self->key, group_row(self), row))
		end_group(self);
	ExecCopySlot(is_of_kind(row, KIND_ENTRY) ? self->entry : self->message, row);
}

static void
send_row(TupleTableSlot *row, void *arg)
{
	const Repair *self = arg;

	(void) sender_load(self->sender, row);
	sender_send(self->sender, destination_of(self, row));
}

static void
begin(Repair *self, List *destinations)
{
	TupleDesc desc = columns_extend(feed_table_target(self->publisher->source->relid)->desc,
									SORT_COLUMNS - ENTRY_COLUMNS);
	int64 messages = 0;

	foreach_ptr(Destination, destination, destinations)
	{
		for (int i = 0; i < destination->remote.partitions; i++)
			messages += destination->remote.ends[i] - destination->read_from[i];
		if (destination->is_read_whole)
			self->compared = lappend(self->compared, destination);
	}
	TupleDescInitEntry(desc, SORT_DESTINATION + 1, NULL, INT4OID, -1, 0);
	TupleDescInitEntry(desc, SORT_KEY + 1, NULL, BYTEAOID, -1, 0);
	TupleDescInitEntry(desc, SORT_KIND + 1, NULL, INT4OID, -1, 0);
	TupleDescInitEntry(desc, SORT_RAW_KEY + 1, NULL, BYTEAOID, -1, 0);
	self->desc = desc;
	self->sort = sorter_begin(desc, list_make3_int(SORT_DESTINATION, SORT_KEY, ENTRY_SEQ));
	self->key = row_key_create(desc, list_make2_int(SORT_DESTINATION, SORT_KEY), MATCH_IMAGE);
	self->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->entry = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->message = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->keys = bloom_create(messages, work_mem, 0);
	self->rows = tuplestore_begin_heap(false, false, work_mem);
}

static void
compare_and_send(Repair *self)
{
	const Publisher *publisher = self->publisher;

	(void) sender_isolate_errors(self->sender, NULL);
	sort_entries(self);
	sorter_finish(self->sort, self->desc, (RowSink){take_sorted, self});
	end_group(self);
	(void) sink_drain(self->rows, self->desc, (RowSink){send_row, self});
	if (self->first_repaired != NULL)
		event_warn(
			publisher->update, publisher->dataset, "topic repaired",
			"topics had messages that differ from this database",
			psprintf("The first is \"%s\".", self->first_repaired->remote.topic),
			"Those keys have been put right.  This is to be expected after a failover or restore.");
}

/*
 * Read back and repair the topics that inspect_topics() has marked.  This sends nothing if it sets
 * the sink's lost_topic.
 */
void
repair_topics(Publisher *publisher, Sender *sender)
{
	Repair self = {publisher, sender, CurrentMemoryContext, numbering_clock() / 1000};
	List *unread = NIL;

	foreach_ptr(Destination, destination, destinations_served(publisher->destinations))
	{
		if (destination->read_from != NULL)
			unread = lappend(unread, destination);
	}
	if (unread == NIL)
		return;

	begin(&self, unread);
	readback_run(publisher, unread, take_message, &self);
	if (publisher->sink->lost_topic == NULL && self.compared != NIL)
		compare_and_send(&self);
	else
		tuplesort_end(self.sort);
	tuplestore_end(self.rows);
	bloom_free(self.keys);
}
