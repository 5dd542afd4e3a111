/*
 * What the compaction of a topic means for the datasets that read it.
 *
 * Compaction removes a message once its key has a later one, so a full refresh would lose the rows
 * of such messages.  It also removes a tombstone after delete.retention.ms, so a flow that was away
 * for longer can miss a delete.
 *
 * Both are ruled out by cheap tests where that can be done.  The last test reads the topics whole,
 * and looks for "orphans": present rows of the target whose keys no message gives any more.  A
 * missed delete leaves one, and a replica that has none loses nothing by a full refresh.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/expectation.h"
#include "catalog/quarantine.h"
#include "cdc/layout.h"
#include "format/message/extras.h"
#include "pipeline/plan.h"
#include "source/kafka/census.h"
#include "source/kafka/compaction.h"
#include "source/kafka/seek.h"
#include "source/read.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"

#define KEY_COLUMN "_key"

/* The keys that a dataset's topics still give. */
typedef struct Survivors
{
	const Dataset *dataset;
	List *flows;
	TupleDesc desc; /* of the keys, as the target has them */
	Tuplestorestate *keys;
	bool lack_values; /* a change event leaves a value unchanged */
	bool has_orphans;

	/* For the topic that is being read into a keyed target. */
	const KafkaCall *call;
	MessageDecoder *decoder;
	QueryInput *query_input;
	Projection *to_key;
} Survivors;

static List *
open_offsets(const Dataset *dataset, const FlowPlan *plan, List **clients)
{
	return kafka_open_offsets(dataset, plan->flow, sources_streams_of(plan->sources, &kafka_source),
							  NULL, clients);
}

static void
take_bare_key(const Message *message, bool was_read, void *arg)
{
	Survivors *self = arg;

	if (message->key.data != NULL)
		tuplestore_putvalues(self->keys, self->desc, &(Datum){slice_to_bytea(message->key)},
							 &(bool){false});
}

static void
take_row(TupleTableSlot *row, void *arg)
{
	Survivors *self = arg;

	tuplestore_puttupleslot(self->keys, projection_apply(self->to_key, row));
}

/* A delete that was read accounts for no row.  One yet to be read accounts for its key's. */
static void
take_message(const Message *message, bool was_read, void *arg)
{
	Survivors *self = arg;
	int unchanged = column_index(self->call->desc, UNCHANGED_COLUMN);
	TupleTableSlot *row;
	char *fault;

	if (message->header_count == UNREADABLE_HEADERS ||
		message_decode(self->decoder, message, &(LogPlace){0}, &row, &fault) != DECODED_ROW)
		return;
	self->lack_values |= unchanged >= 0 && !row->tts_isnull[unchanged];
	if (!was_read || !DatumGetBool(row->tts_values[column_index(self->call->desc, DELETED_COLUMN)]))
		query_input_put(self->query_input, row, message->value.length + message->key.length);
}

static void
run_query_on_topic(Survivors *self, const FlowPlan *plan, const FlowOffsets *flow_offsets)
{
	const KafkaCall *call = self->call = flow_offsets->call;
	Registry *registry = flow_offsets->watermarks->consumer->client->registry;
	int stream = 0;

	while (list_nth(sources_streams_of(plan->sources, &kafka_source), stream) != call)
		stream++;
	self->decoder = message_decoder_create(&call->message, call->desc, call->wanted,
										   registry ? registry_find : NULL, registry);
	self->to_key = projection_create(
		expressions_assign_by_name(query_result_desc(plan->query), self->desc, InvalidOid),
		self->desc);
	self->query_input = query_input_open(copyObjectImpl(plan->query), &kafka_source, stream,
										 (RowSink){take_row, self});
	(void) census_take(flow_offsets, take_message, self);
	query_input_close(self->query_input);
}

/* A query for the keys of the target's present rows, or NULL if its columns do not tell them. */
static char *
present_keys_sql(const Dataset *dataset)
{
	TupleDesc table = relation_columns(dataset->relid);
	const char *order = column_index(table, "_seq") >= 0 ? "_seq" : "_offset";

	if (dataset->kind == DATASET_KEYED)
		return psprintf("SELECT %s FROM %s %s", names_join(dataset->keys), dataset->name,
						dataset->has_history ? "WHERE " END_COLUMN " IS NULL" : "");
	if (column_index(table, KEY_COLUMN) < 0 || column_index(table, DELETED_COLUMN) < 0 ||
		column_index(table, order) < 0 ||
		TupleDescAttr(table, column_index(table, KEY_COLUMN))->atttypid != BYTEAOID ||
		TupleDescAttr(table, column_index(table, DELETED_COLUMN))->atttypid != BOOLOID)
		return NULL;
	return psprintf("SELECT _key FROM (SELECT DISTINCT ON (_key) _key, _deleted FROM %s "
					"ORDER BY _key, %s DESC) latest WHERE _key IS NOT NULL AND NOT _deleted",
					dataset->name, order);
}

static TupleDesc
key_columns(const Dataset *dataset)
{
	TupleDesc table = relation_columns(dataset->relid);
	List *names = dataset->kind == DATASET_KEYED ? dataset->keys : list_make1(KEY_COLUMN);
	TupleDesc desc = CreateTemplateTupleDesc(list_length(names));

	foreach_ptr(char, name, names)
		column_copy(desc, foreach_current_index(name), name,
					TupleDescAttr(table, column_index(table, name)));
	return desc;
}

static void
compare_keys(void *arg)
{
	Survivors *self = arg;
	QueryEnvironment *environment = create_queryEnv();
	SavedRole saved;

	self->desc = key_columns(self->dataset);
	self->keys = tuplestore_begin_heap(false, false, work_mem);
	foreach_ptr(FlowPlan, plan, self->flows)
	{
		List *clients = NIL;

		role_enter(self->dataset->owner, plan->flow->settings, &saved);
		foreach_ptr(FlowOffsets, flow_offsets, open_offsets(self->dataset, plan, &clients))
		{
			if (self->dataset->kind == DATASET_KEYED)
				run_query_on_topic(self, plan, flow_offsets);
			else
				(void) census_take(flow_offsets, take_bare_key, self);
		}
		kafka_close_clients(clients);
		role_leave(&saved);
	}
	query_name_rows(environment, "survivors", self->keys, self->desc);
	role_enter(self->dataset->owner, NIL, &saved);
	self->has_orphans = query_run_sql(psprintf("%s EXCEPT TABLE survivors LIMIT 1",
											   present_keys_sql(self->dataset)),
									  environment, sink_to_nowhere()) > 0;
	role_leave(&saved);
	tuplestore_end(self->keys);
}

/* If the keys cannot be compared, as when a message makes the query fail, there may be orphans. */
static Survivors
find_survivors(const Dataset *dataset, List *flows)
{
	Survivors self = {dataset, flows, .has_orphans = true};
	ErrorData *error = present_keys_sql(dataset) ? attempt(compare_keys, &self) : NULL;

	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION)
		ReThrowError(error);
	return self;
}

/* Does each of its rows come from its key's last message, and from no other? */
static bool
keeps_last_messages(const Dataset *dataset, List *flows)
{
	List *stream_orders = list_make3("_seq", "_offset", "_source_position");
	bool has_rejects = false;

	if (dataset->kind != DATASET_KEYED || dataset->has_history)
		return false;
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->flow->ignore_null_updates ||
			(plan->flow->sequence_by != NULL &&
			 !strings_contain(stream_orders, plan->flow->sequence_by)))
			return false;
	}
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
		has_rejects |= expectation->action != EXPECT_WARN && expectation->failed > 0;
	return !has_rejects && quarantine_is_empty(dataset->id);
}

/* A topic that has lost messages that were read, or NULL. */
static char *
find_thinned_topic(const Dataset *dataset, List *flows)
{
	List *clients = NIL;
	char *topic = NULL;

	foreach_ptr(FlowPlan, plan, flows)
	{
		foreach_ptr(FlowOffsets, flow_offsets, open_offsets(dataset, plan, &clients))
		{
			if (topic == NULL && census_take(flow_offsets, NULL, NULL).is_thinned)
				topic = pstrdup(flow_offsets->topic->name);
		}
	}
	kafka_close_clients(clients);
	return topic;
}

/* What a full refresh would lose, as a sentence; or NULL.  flows lists the dataset's FlowPlans. */
char *
compaction_find_loss(const Dataset *dataset, List *flows)
{
	const char *topic = find_thinned_topic(dataset, flows);

	if (topic == NULL)
		return NULL;
	if (keeps_last_messages(dataset, flows))
	{
		Survivors survivors = find_survivors(dataset, flows);

		if (!survivors.has_orphans && !survivors.lack_values)
			return NULL;
	}
	return psprintf(
		"Topic \"%s\" has been compacted or made anew, and no longer holds all that was read from it.",
		topic);
}

/* Can a tombstone have been written and removed since the flow last caught up? */
static bool
has_been_away(const FlowOffsets *flow_offsets)
{
	const Cleanup *cleanup = consumer_find_cleanup(flow_offsets->watermarks->consumer);

	return cleanup->is_compacted &&
		   (GetCurrentTimestamp() - flow_offsets->topic->caught_up_at) / 1000 >
			   cleanup->tombstone_ms;
}

/* A tombstone that matters goes only after the message that was read of its key. */
static bool
may_have_missed_delete(const FlowOffsets *flow_offsets, List *flows)
{
	Census census = census_take(flow_offsets, NULL, NULL);

	return census.is_thinned && (census.has_holes || flow_offsets->topic->has_holes) &&
		   find_survivors(flow_offsets->dataset, flows).has_orphans;
}

/* Call when the flow has caught up, and its rows have been written. */
void
compaction_refuse_gap(const FlowOffsets *flow_offsets, List *flows)
{
	const char *name = flow_offsets->dataset->name;

	if (flow_offsets->topic->has_holes && has_been_away(flow_offsets) &&
		may_have_missed_delete(flow_offsets, flows))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"%s has a gap in topic \"%s\": compaction may have removed deletes before they were read",
				name, flow_offsets->topic->name),
			errdetail("The topic was not read for longer than its delete.retention.ms."),
			errhint(
				"To rebuild %s from what the topic has, refresh it with full_refresh => true and allow_loss => true.  "
				"To go on and keep the rows that may have been deleted, call dlt.seek on it with 'earliest'.",
				name));
}

/* For dlt.seek: let the flows go on past such gaps, and return whether there were any. */
bool
compaction_pass_gaps(const Dataset *dataset, List *offsets_list)
{
	bool has_gap = false;

	foreach_ptr(FlowOffsets, flow_offsets, offsets_list)
	{
		if (!has_been_away(flow_offsets) ||
			!may_have_missed_delete(flow_offsets, plan_build(dataset)))
			continue;
		has_gap = true;
		flow_offsets->topic->has_holes = false;
		for (int i = 0; i < flow_offsets->watermarks->count; i++)
		{
			if (flow_offsets->partitions[i] != NULL)
				flow_offsets->partitions[i]->trusted = flow_offsets->watermarks->end[i];
		}
		flow_offsets_save(flow_offsets);
	}
	return has_gap;
}
