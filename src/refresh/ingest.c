/*
 * Running a flow on Kafka's messages.
 *
 * One bad message must not hold up the rest.  One that cannot be decoded goes to quarantine at
 * once. One that the query or the table rejects shows only as an error, and perhaps long after it
 * was read. So a topic is first tried whole, in a subtransaction.  If data makes that fail, it is
 * read again a part at a time, and a part that fails is halved until the culprits stand alone.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "capture/member.h"
#include "refresh/ingest.h"
#include "refresh/inlet.h"
#include "source/kafka/packed.h"
#include "source/kafka/reject.h"
#include "source/read.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/role.h"

#define PART_BYTES (INT64CONST(8) * 1024 * 1024)

/* What a failed try has to take back. */
typedef struct Progress
{
	Tally tally;
	int64 rejected;
} Progress;

typedef struct Ingest
{
	const Dataset *dataset;
	List *flows;
	const FlowPlan *plan;
	int stream;
	const KafkaCall *call;
	const char *topic;
	MessageDecoder *decoder;

	Progress progress;
	LogPlace *places; /* for each partition */
	int place_count;
	char first_reject[400];
	bool is_replay;
	int32 last_partition; /* of the last message */
	int64 last_offset;

	/* Messages come from the passage, or else from the part. */
	Passage *passage;
	const ListCell *part;
	int part_count;

	/* These are opened for the first row of a try. */
	Inlet *inlet;
	Funnel *funnel;
} Ingest;

static void
prepare(Ingest *self, int stream, const char *topic, Registry *registry, int partitions)
{
	self->stream = stream;
	self->call = list_nth(self->plan->kafka_streams, stream);
	self->topic = topic;
	self->decoder =
		message_decoder_create(&self->call->message, self->call->desc, self->call->wanted,
							   registry ? registry_find : NULL, registry);
	self->place_count = partitions;
	self->places = palloc0(sizeof(LogPlace) * partitions);
}

static LogPlace *
place_of(const Ingest *self, const Message *message)
{
	return &self->places[self->is_replay ? 0 : message->partition];
}

static void
reject(Ingest *self, const Message *message, char *reason)
{
	if (self->call->fails_on_error && !self->is_replay)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("could not decode the message at %s: %s", message_origin(message), reason),
			errhint(
				"Mend the schema, or let such messages go to quarantine by leaving out on_error."));
	if (self->progress.rejected++ == 0)
		snprintf(self->first_reject, sizeof(self->first_reject), "%.*s",
				 pg_mbcliplen(reason, (int) strlen(reason), sizeof(self->first_reject) - 1),
				 reason);
	if (!self->is_replay)
		message_quarantine(self->plan->flow, message, *place_of(self, message), reason,
						   message_show(self->decoder, message));
}

static void
open_inlet(Ingest *self)
{
	RowSink sink;
	const Query *query;

	self->inlet = inlet_begin(self->dataset, self->flows, self->plan->flow->name, CHECK_ADD,
							  &self->progress.tally);
	query = inlet_prepare_query(self->inlet, self->plan->query, &sink);
	self->funnel = funnel_open(query, STREAM_KAFKA, self->stream, sink);
}

static const Message *
next_message(const Ingest *self, int index)
{
	if (self->part == NULL)
		return passage_next(self->passage);
	CHECK_FOR_INTERRUPTS();
	return index < self->part_count ? message_unpack(self->part[index].ptr_value, self->topic) :
									  NULL;
}

static void
pour(void *arg)
{
	Ingest *self = arg;
	MemoryContext context = CurrentMemoryContext;
	MemoryContext row_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	const Message *message;

	self->inlet = NULL;
	MemoryContextSwitchTo(row_context);
	for (int i = 0; (message = next_message(self, i)) != NULL; i += self->part != NULL)
	{
		TupleTableSlot *row;
		char *fault;
		Decoded decoded =
			message_decode(self->decoder, message, place_of(self, message), &row, &fault);

		self->last_partition = message->partition;
		self->last_offset = message->offset;
		if (decoded == DECODED_ROW && self->inlet == NULL)
		{
			MemoryContextSwitchTo(context);
			open_inlet(self);
			MemoryContextSwitchTo(row_context);
		}
		if (decoded == DECODED_ROW)
			funnel_put(self->funnel, row, message->value.length + message->key.length);
		else if (decoded == DECODED_FAULT)
			reject(self, message, fault);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(context);
	if (self->inlet == NULL)
		return;
	funnel_close(self->funnel);
	inlet_end(self->inlet);
}

/* As when a trigger writes elsewhere.  A partition that was made for the row is gone by now. */
static bool
is_about_another_table(const Ingest *self, const ErrorData *error)
{
	Oid table =
		error->table_name && error->schema_name ?
			get_relname_relid(error->table_name, get_namespace_oid(error->schema_name, true)) :
			InvalidOid;

	return OidIsValid(table) && !list_member_oid(member_ancestors(table), self->dataset->relid);
}

/* A trigger that raises an error, or a table that is locked, says nothing against the message. */
static bool
is_fault_of_message(const Ingest *self, const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return (category == ERRCODE_DATA_EXCEPTION ||
			category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
			error->sqlerrcode == ERRCODE_PROGRAM_LIMIT_EXCEEDED) &&
		   !self->progress.tally.has_failed_expectation && !is_about_another_table(self, error);
}

/* Pour the messages, or else undo that, and return false.  A message that is alone is rejected. */
static bool
try_pouring(Ingest *self)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt ingest", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Size size = sizeof(LogPlace) * self->place_count;
	const LogPlace *places = memcpy(palloc(size), self->places, size);
	Progress before = self->progress;
	ErrorData *error = attempt_anything(pour, self);

	if (error != NULL && !is_fault_of_message(self, error))
		ReThrowError(error);
	if (error != NULL)
	{
		self->progress = before;
		memcpy(self->places, places, size);
		if (self->part != NULL && self->part_count == 1)
			reject(self, message_unpack(self->part->ptr_value, self->topic), error->message);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return error == NULL;
}

static void
pour_part(Ingest *self, const ListCell *part, int count)
{
	self->part = part;
	self->part_count = count;
	if (try_pouring(self) || count == 1)
		return;
	pour_part(self, part, count / 2);
	pour_part(self, part + (count / 2), count - (count / 2));
}

static void
pour_in_parts(Ingest *self)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt part", ALLOCSET_DEFAULT_SIZES);
	bool has_more = passage_begin(self->passage);

	while (has_more)
	{
		MemoryContext previous = MemoryContextSwitchTo(context);
		const Message *message = NULL;
		List *part = NIL;

		while (MemoryContextMemAllocated(context, false) < PART_BYTES &&
			   (message = passage_next(self->passage)) != NULL)
			part = lappend(part, message_pack(message));
		has_more = message != NULL;
		if (part != NIL)
			pour_part(self, list_head(part), list_length(part));
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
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
run_passage(Ingest *self, Passage *passage)
{
	const Extent *extent = passage->bookmark->extent;
	ErrorContextCallback callback = {error_context_stack, name_topic, self};

	prepare(self, passage->stream, extent->tap->topic, extent->tap->client->registry,
			extent->count);
	self->passage = passage;
	self->part = NULL;
	self->last_offset = NO_OFFSET;
	for (int i = 0; i < extent->count; i++)
		self->places[i] = (LogPlace){passage->moved[i].log_position, passage->moved[i].logged_at};
	error_context_stack = &callback;
	if (self->call->fails_on_error)
		pour(self);
	else if (!try_pouring(self))
		pour_in_parts(self);
	error_context_stack = callback.previous;
	if (passage->bookmark->is_new && self->call->message.record != NULL && self->inlet == NULL &&
		self->part == NULL && self->last_offset != NO_OFFSET)
		ereport(
			NOTICE,
			errmsg("topic \"%s\" has no row of record \"%s\" so far", self->topic,
				   self->call->message.record),
			errhint(
				"If it should have, compare the name with column _record of a flow without that option."));
	for (int i = 0; i < extent->count; i++)
	{
		passage->moved[i].log_position = self->places[i].position;
		passage->moved[i].logged_at = self->places[i].at;
	}
}

/* The caller holds the dataset's lock, and has added the flow to the intake. */
void
ingest_run(const Update *update, const Dataset *dataset, List *flows, const FlowPlan *plan,
		   const Intake *intake, Tally *tally)
{
	Ingest self = {dataset, flows, plan, .progress = {*tally}};
	SavedRole saved;

	role_enter(dataset->owner, plan->flow->settings, &saved);
	foreach_ptr(Passage, passage, intake_passages(intake, plan->flow))
	{
		if (passage_begin(passage))
			run_passage(&self, passage);
		passage_end(passage);
	}
	role_leave(&saved);
	self.progress.tally.rows_in += self.progress.rejected;
	self.progress.tally.dropped += self.progress.rejected;
	if (self.progress.tally.rows_in > tally->rows_in)
		self.progress.tally.method = dataset->kind == DATASET_KEYED ? "apply_changes" : "append";
	*tally = self.progress.tally;
	if (self.progress.rejected > 0)
		event_warn(
			update, dataset, "quarantined",
			psprintf("messages quarantined: " INT64_FORMAT, self.progress.rejected),
			psprintf("The first is there because %s.", self.first_reject),
			"See dlt.quarantine.  If another definition would make them fit, set it and call dlt.replay.");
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
	LogPlace place;
	const Message *message = message_from_entry(entry, &place);
	bytea *packed = message_pack(message);
	SavedRole saved;

	foreach_ptr(KafkaCall, call, plan->kafka_streams)
	{
		if (strings_contain(call->topics, message->topic))
			prepare(&self, foreach_current_index(call), message->topic,
					list_nth(registries, foreach_current_index(call)), 1);
	}
	if (self.call == NULL)
		return false;
	self.places[0] = place;
	role_enter(dataset->owner, plan->flow->settings, &saved);
	pour_part(&self, &list_make_ptr_cell(packed), 1);
	role_leave(&saved);
	if (self.progress.rejected > 0)
		entry->reasons = list_make1(pstrdup(self.first_reject));
	return self.progress.rejected == 0;
}
