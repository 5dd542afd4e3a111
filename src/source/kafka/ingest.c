/*
 * Running a flow on Kafka's messages.
 *
 * One bad message must not hold up the rest.  One that cannot be decoded goes to quarantine at
 * once.  One that the query or the table rejects is found as in flow/isolate.c: the topic is first
 * tried whole, and if data makes that fail, it is read again in parts, which are bisected.
 *
 * Messages are first taken as they arrive.  If ranking them shows that the order between partitions
 * matters, that try is undone too, and they are read again through a merge.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/event.h"
#include "flow/isolate.h"
#include "flow/table_writer.h"
#include "format/message/message.h"
#include "replica/routing.h"
#include "source/call/schema.h"
#include "source/kafka/compaction.h"
#include "source/kafka/fetch_set.h"
#include "source/kafka/floor.h"
#include "source/kafka/ingest.h"
#include "source/kafka/merge.h"
#include "source/kafka/new_fields.h"
#include "source/kafka/packed.h"
#include "source/kafka/rank.h"
#include "source/kafka/reporter.h"
#include "source/message/reject.h"
#include "source/message/reread.h"
#include "source/read.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"

/* What a failed try has to take back. */
typedef struct TryState
{
	Tally tally;
	int64 rejected;
	bool has_passed_reset; /* that the target could not follow */
} TryState;

/* A message of a part.  It is ranked beforehand, since a part is written more than once. */
typedef struct RankedMessage
{
	bytea *packed;
	Rank rank;
	bool keeps_position; /* an event has its own in the place of the rank's */
} RankedMessage;

/* What has been made of a message. */
typedef struct Outcome
{
	Decoded decoded;
	TupleTableSlot *row;
	char *fault;
	LogPlace place;
	Rank rank;
} Outcome;

typedef struct Ingest
{
	const Dataset *dataset;
	List *flows;
	const FlowPlan *plan;
	int stream;
	const KafkaCall *call;
	const char *topic;
	Registry *registry;
	MessageDecoder *decoder;
	Rereader *rereader; /* NULL unless the messages are Debezium's */
	MessageWatch new_fields;
	int seq_column;
	int position_column; /* or -1 */
	int deleted_column;

	TryState state;
	char first_reject[400];
	bool is_replay;
	bool has_refused;	  /* the error that is being raised already names its message */
	int32 last_partition; /* of the last message */
	int64 last_offset;

	/* Messages come from the part if there is one, else from the merge, else from the topic scan.
	 */
	TopicScan *scan;
	Merge *merge;
	Ranker *ranker;
	bool needs_merge;
	const ListCell *part;
	int part_count;
	char *reject_reason; /* why the part's one message is to be rejected, or NULL */

	/* These are opened for the first row of a try. */
	TableWriter *table_writer;
	QueryInput *query_input;
} Ingest;

static void
prepare(Ingest *self, int stream, const char *topic, Registry *registry)
{
	self->stream = stream;
	self->call = list_nth(sources_streams_of(self->plan->sources, &kafka_source), stream);
	self->topic = topic;
	self->registry = registry;
	self->decoder =
		message_decoder_create(&self->call->message, self->call->desc, self->call->wanted,
							   registry ? registry_find : NULL, registry);
	self->rereader = NULL;
	if (self->call->message.is_debezium)
		self->rereader = rereader_create(self->call, registry);
	self->seq_column = column_index(self->call->desc, "_seq");
	self->position_column = column_index(self->call->desc, "_source_position");
	self->deleted_column = column_index(self->call->desc, DELETED_COLUMN);
}

static bool
replicates_debezium(const Ingest *self)
{
	return self->rereader != NULL && self->dataset->kind == DATASET_KEYED;
}

static void
reject(Ingest *self, const Message *message, Rank rank, char *reason)
{
	self->has_refused = self->call->fails_on_error && !self->is_replay;
	if (self->has_refused)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("could not decode the message at %s: %s", message_origin(message), reason),
			errhint(
				"Mend the schema, or let such messages go to quarantine by leaving out on_error."));
	if (self->state.rejected++ == 0)
		snprintf(self->first_reject, sizeof(self->first_reject), "%.*s",
				 pg_mbcliplen(reason, (int) strlen(reason), sizeof(self->first_reject) - 1),
				 reason);
	if (!self->is_replay)
		message_quarantine(self->plan->flow, message, rank, reason,
						   message_show(self->decoder, message));
}

/* Open the try's table writer and input in this context, unless they are open. */
static void
open_table_writer(Ingest *self, MemoryContext context)
{
	MemoryContext previous;

	if (self->table_writer != NULL)
		return;
	previous = MemoryContextSwitchTo(context);
	self->table_writer = table_writer_begin(self->dataset, self->flows, self->plan->flow->name,
											CHECK_ADD, &self->state.tally);
	self->query_input = table_writer_open_input(self->table_writer, &kafka_source, self->stream,
												self->registry, self->is_replay);
	MemoryContextSwitchTo(previous);
}

static const Message *
receive_message(const Ingest *self)
{
	return self->merge ? merge_next(self->merge) : topic_scan_next(self->scan);
}

static const Message *
next_message(const Ingest *self, int index)
{
	if (self->part == NULL)
		return receive_message(self);
	CHECK_FOR_INTERRUPTS();
	if (index >= self->part_count)
		return NULL;
	return message_unpack(((RankedMessage *) self->part[index].ptr_value)->packed, self->topic);
}

static void
decode(Ingest *self, const Message *message, Outcome *outcome)
{
	char *excess;

	outcome->decoded = DECODED_FAULT;
	outcome->fault = "its headers cannot be read";
	if (message->header_count == UNREADABLE_HEADERS)
		return;
	message_watch_forget(&self->new_fields);
	outcome->decoded =
		message_decode(self->decoder, message, &outcome->place, &outcome->row, &outcome->fault);
	if ((excess = message_watch_see(&self->new_fields)) != NULL)
	{
		outcome->decoded = DECODED_FAULT;
		outcome->fault = excess;
	}
}

/* Decode a new message and rank it.  This raises an error if the batch must be merged. */
static void
decode_new(Ingest *self, const Message *message, Outcome *outcome)
{
	bool is_deleted = message->value.data == NULL;

	outcome->place = (LogPlace){.at = ranker_time(self->ranker, message->partition)};
	outcome->rank = (Rank){0};
	decode(self, message, outcome);
	if (outcome->decoded == DECODED_ROW)
		is_deleted = DatumGetBool(outcome->row->tts_values[self->deleted_column]);
	if (outcome->decoded != DECODED_OTHER &&
		!ranker_next(self->ranker, message, &outcome->place, is_deleted, &outcome->rank))
	{
		self->needs_merge = true;
		elog(ERROR, "partitions of topic \"%s\" need to be merged", self->topic);
	}
}

static void
decode_ranked(Ingest *self, const Message *message, const RankedMessage *ranked, Outcome *outcome)
{
	outcome->place = (LogPlace){.at = ranked->rank.at};
	outcome->rank = ranked->rank;
	decode(self, message, outcome);
	if (ranked->keeps_position && outcome->place.mark.log > LOG_OF_TIME)
		outcome->rank.position = outcome->place.mark.position;
	if (self->reject_reason != NULL)
	{
		outcome->decoded = DECODED_FAULT;
		outcome->fault = self->reject_reason;
	}
}

/* Put the ranks in the row, over the offset and the event's own position that the decoder gave it.
 */
static inline void
put_ranks(const Ingest *self, const Message *message, Rank rank, TupleTableSlot *row)
{
	if (rank.seq != message->offset && message_find_header(message, SEQ_HEADER).data == NULL)
		row->tts_values[self->seq_column] = Int64GetDatum(rank.seq);
	if (self->position_column >= 0)
		row->tts_values[self->position_column] = Int64GetDatum(rank.position);
}

/*
 * Look at the old row of an update that has no message key.  If the update has changed the
 * replica's key, make it a delete and a create.
 */
static void
take_old_row(Ingest *self, const Message *message, const Outcome *outcome)
{
	TupleTableSlot *departure;

	if (!replicates_debezium(self))
	{
		rereader_mark_changes(self->rereader, message, outcome->row);
		return;
	}
	departure = rereader_find_departure(self->rereader, message, outcome->row,
										replicator_key_columns(self->table_writer->replicator));
	if (departure == NULL)
		return;
	put_ranks(self, message, outcome->rank, departure);
	query_input_put(self->query_input, departure, 0);
	outcome->row->tts_values[column_index(self->call->desc, "_op")] =
		PointerGetDatum(cstring_to_text_with_len(&(char){DEBEZIUM_CREATE}, 1));
}

/* Put a decoded message in the query's input.  The context is that of the try. */
static inline void
put_row(Ingest *self, const Message *message, const Outcome *outcome, MemoryContext context)
{
	open_table_writer(self, context);
	if (message->key.data == NULL && outcome->place.has_old_row)
		take_old_row(self, message, outcome);
	put_ranks(self, message, outcome->rank, outcome->row);
	query_input_put(self->query_input, outcome->row, message->value.length + message->key.length);
}

static inline bool
is_reset(const Message *message)
{
	return message->value.data == NULL && message_find_header(message, RESET_HEADER).data != NULL;
}

/* A sink's reset is no row, so it bears only on a replica. */
static void
put_reset(Ingest *self, TupleTableSlot *row, MemoryContext context)
{
	open_table_writer(self, context);
	if (self->table_writer->replicator != NULL &&
		!routing_reset(self->table_writer->replicator, row))
		self->state.has_passed_reset = true;
}

/* A replica must learn of the message, or later ones would keep the values that it replaces. */
static void
put_fault(Ingest *self, const Message *message, const Outcome *outcome, MemoryContext context)
{
	TupleTableSlot *row;

	reject(self, message, outcome->rank, outcome->fault);
	if (!replicates_debezium(self) || self->is_replay ||
		(row = rereader_salvage(self->rereader, message)) == NULL)
		return;
	open_table_writer(self, context);
	put_ranks(self, message, outcome->rank, row);
	routing_reject(self->table_writer->replicator, row);
}

/* Decode the messages of one try, and write their rows. */
static void
write_messages(void *arg)
{
	Ingest *self = arg;
	MemoryContext context = CurrentMemoryContext;
	MemoryContext row_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	const Message *message;

	self->table_writer = NULL;
	MemoryContextSwitchTo(row_context);
	for (int i = 0; (message = next_message(self, i)) != NULL; i += self->part != NULL)
	{
		Outcome outcome;

		if (self->part != NULL)
			decode_ranked(self, message, self->part[i].ptr_value, &outcome);
		else
			decode_new(self, message, &outcome);
		self->last_partition = message->partition;
		self->last_offset = message->offset;

		/* The batch will be read again, once the table has its new columns. */
		if (watch_has_news(self->new_fields.watch))
			outcome.decoded = DECODED_OTHER;
		if (outcome.decoded == DECODED_ROW && is_reset(message))
			put_reset(self, outcome.row, context);
		else if (outcome.decoded == DECODED_ROW)
			put_row(self, message, &outcome, context);
		else if (outcome.decoded == DECODED_FAULT)
			put_fault(self, message, &outcome, context);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(context);
	watch_interrupt(self->new_fields.watch);
	if (self->table_writer == NULL)
		return;
	query_input_close(self->query_input);
	table_writer_end(self->table_writer);
}

/*
 * A TryRows for RankedMessages or, if there are none, for all that the scan or the merge gives.  It
 * also returns the error that asks for a merge.
 */
static ErrorData *
try_messages(const ListCell *part, int count, void *arg)
{
	Ingest *self = arg;
	TryState before = self->state;
	ErrorData *error;

	self->part = part;
	self->part_count = count;
	error = attempt_anything(write_messages, self);
	if (error == NULL)
		return NULL;
	if (!self->needs_merge &&
		(self->has_refused || !isolate_is_row_fault(self->dataset, &self->state.tally, error)))
		ReThrowError(error);
	self->state = before;
	return error;
}

/* A RejectRow for a RankedMessage. */
static void
reject_alone(const ListCell *cell, ErrorData *error, void *arg)
{
	Ingest *self = arg;
	const RankedMessage *alone = cell->ptr_value;
	const Message *message = message_unpack(alone->packed, self->topic);

	if (self->call->fails_on_error && !self->is_replay)
	{
		isolate_add_detail(error, psprintf("The message is at %s.", message_origin(message)));
		ReThrowError(error);
	}

	/* A replica must hear of the message, so write it again as one that cannot be decoded. */
	if (replicates_debezium(self) && !self->is_replay)
	{
		bool is_told;

		self->reject_reason = error->message;
		is_told = try_messages(cell, 1, self) == NULL;
		self->reject_reason = NULL;
		if (is_told)
			return;
	}
	reject(self, message, alone->rank, error->message);
}

/* Try to write all of the topic's new messages at once, and return whether that worked. */
static bool
try_whole_batch(Ingest *self)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt ingest", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	bool is_written = try_messages(NULL, 0, self) == NULL;

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return is_written;
}

/* Go to the first message, in merged order if so asked now or before, with nothing ranked. */
static void
start_reading(Ingest *self, bool is_merged)
{
	if (is_merged && self->merge == NULL)
		self->merge = merge_create(self->scan, self->decoder);
	if (self->merge != NULL)
		merge_rewind(self->merge);
	self->needs_merge = false;
	self->ranker = ranker_begin(self->scan->flow_offsets, self->merge != NULL);
}

/* Undo the reading so far.  A merge has its own copy of the messages. */
static void
start_reading_again(Ingest *self)
{
	if (self->merge == NULL)
		(void) topic_scan_begin(self->scan);
	start_reading(self,
				  self->scan->flow_offsets->watermarks->count > 1 && rank_is_wanted(self->call));
}

/* A list of RankedMessage, in the current memory context, which is NIL at the end. */
static List *
take_part(Ingest *self)
{
	MemoryContext context = CurrentMemoryContext;
	MemoryContext row_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	const Message *message;
	List *part = NIL;

	while (MemoryContextMemAllocated(context, false) < ISOLATE_PART_BYTES &&
		   (message = receive_message(self)) != NULL)
	{
		RankedMessage *ranked = palloc0(sizeof(RankedMessage));
		Outcome outcome = {0};

		ranked->packed = message_pack(message);
		MemoryContextSwitchTo(row_context);
		decode_new(self, message, &outcome);
		ranked->rank = outcome.rank;
		MemoryContextSwitchTo(context);
		MemoryContextReset(row_context);
		part = lappend(part, ranked);
	}
	return part;
}

/*
 * Read the batch again, and bisect it a part at a time.  A part that has been written stays, so the
 * partitions are merged wherever that might turn out to be needed.
 */
static void
ingest_in_parts(Ingest *self)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt part", ALLOCSET_DEFAULT_SIZES);
	bool has_more = true;

	start_reading_again(self);
	while (has_more)
	{
		MemoryContext previous = MemoryContextSwitchTo(context);
		List *part = take_part(self);

		has_more = part != NIL;
		if (has_more)
			isolate_bisect(list_head(part), list_length(part), try_messages, reject_alone, self);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
}

/* Write the new messages of a topic scan that has been begun. */
static void
ingest_topic(Ingest *self)
{
	FlowOffsets *flow_offsets = self->scan->flow_offsets;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt topic", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	bool is_written;

	start_reading(self, flow_offsets->has_grown && rank_is_wanted(self->call));
	is_written = try_whole_batch(self);
	if (self->needs_merge)
	{
		start_reading_again(self);
		is_written = try_whole_batch(self);
	}
	if (!is_written)
		ingest_in_parts(self);
	ranker_end(self->ranker, flow_offsets);
	if (self->merge != NULL)
		merge_free(self->merge);
	self->merge = NULL;
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

static void
name_topic(void *arg)
{
	const Ingest *self = arg;

	if (self->last_offset == NO_OFFSET)
		errcontext("reading of topic \"%s\"", self->topic);
	else
		errcontext("reading of topic \"%s\", as far as offset " INT64_FORMAT " of partition %d",
				   self->topic, self->last_offset, self->last_partition);
}

static void
run_scan(Ingest *self, TopicScan *scan)
{
	const TopicWatermarks *watermarks = scan->flow_offsets->watermarks;
	ErrorContextCallback callback = {error_context_stack, name_topic, self};

	prepare(self, scan->stream, watermarks->consumer->topic,
			watermarks->consumer->client->registry);
	self->new_fields = message_watch_begin(self->dataset, self->plan, self->call, self->decoder);
	self->scan = scan;
	self->part = NULL;
	self->last_offset = NO_OFFSET;
	error_context_stack = &callback;
	ingest_topic(self);
	error_context_stack = callback.previous;
	if (scan->flow_offsets->is_new && self->call->message.record != NULL &&
		scan->flow_offsets->topic->ranks.next_seq == 0 && self->last_offset != NO_OFFSET)
		ereport(
			NOTICE,
			errmsg("topic \"%s\" has no row of record \"%s\" so far", self->topic,
				   self->call->message.record),
			errhint(
				"If it should have, compare the name with column _record of a flow without that option."));
}

/* Read and write the new messages of each of the flow's topics, and store its offsets. */
void
ingest_run(SourceScan *source_scan)
{
	const FlowRun *run = source_scan->run;
	const Update *update = run->update;
	const Dataset *dataset = run->dataset;
	const FlowPlan *plan = run->plan;
	Tally *tally = run->tally;
	Ingest self = {dataset, run->flows, plan, .state = {*tally}};

	foreach_ptr(TopicScan, scan, fetch_set_scans(source_scan->shared, plan->flow))
	{
		FlowOffsets *flow_offsets = scan->flow_offsets;
		bool has_news = topic_scan_begin(scan);

		if (scan->has_passed_gap)
			event_add(
				update, dataset, "warning", "seek",
				psprintf(
					"topic \"%s\" has lost messages, and is read from its start as its sink refills it",
					flow_offsets->topic->name),
				NULL);
		if (flow_offsets->topic->needs_floor)
			floor_raise(flow_offsets, plan);
		if (has_news)
		{
			run_scan(&self, scan);
			watch_end(self.new_fields.watch, update);
		}
		if (topic_scan_end(scan))
		{
			compaction_refuse_gap(flow_offsets, run->flows);
			topic_scan_catch_up(scan);
		}
		reporter_note_offsets(flow_offsets, update->is_continuous);
	}
	self.state.tally.rows_in += self.state.rejected;
	self.state.tally.dropped += self.state.rejected;
	if (self.state.tally.rows_in > tally->rows_in)
		self.state.tally.method = streaming_method(dataset);
	*tally = self.state.tally;
	if (self.state.has_passed_reset)
		event_warn(update, dataset, "reset passed over",
				   "may have rows that the database of its topic's sink has lost",
				   "The topic was lost too, and the table has other sources or its own sequence.",
				   "Refresh it fully, with allow_loss.");
	if (self.state.rejected > 0)
		event_warn(
			update, dataset, "quarantined",
			psprintf("messages quarantined: " INT64_FORMAT, self.state.rejected),
			psprintf("The first is there because %s.", self.first_reject),
			psprintf(
				"See dlt.quarantine.  If another definition would make them fit, set it and call dlt.replay.%s",
				self.call->message.reader != NULL ? "  " RETYPE_HINT : ""));
}

/*
 * Try a quarantined message again, and return whether it is to leave.  If not, its reason is
 * brought up to date.  There is a registry, or NULL, for each of the flow's calls.  Call in a
 * short-lived memory context.
 */
bool
ingest_replay(const Dataset *dataset, List *flows, const FlowPlan *plan, Quarantined *entry,
			  List *registries)
{
	Ingest self = {dataset, flows, plan, .is_replay = true};
	Rank rank;
	bool is_ranked;
	const Message *message = message_from_entry(entry, &rank, &is_ranked);
	RankedMessage ranked = {message_pack(message), rank, !is_ranked};

	foreach_ptr(KafkaCall, call, sources_streams_of(plan->sources, &kafka_source))
	{
		if (strings_contain(call->topics, message->topic))
			prepare(&self, foreach_current_index(call), message->topic,
					list_nth(registries, foreach_current_index(call)));
	}
	if (self.call == NULL)
		return false;
	isolate_bisect(&list_make_ptr_cell(&ranked), 1, try_messages, reject_alone, &self);
	if (self.state.rejected > 0)
		entry->reasons = list_make1(pstrdup(self.first_reject));
	return self.state.rejected == 0;
}
