/*
 * Kafka as a source.
 *
 * A flow's position is an offset for each partition; see flow_offsets.c.  The flows of one refresh
 * share a fetch set, so that a topic is fetched once.  Each topic is then written by itself, in
 * ingest.c, because its messages may have to be read again in another order.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "flow/replay.h"
#include "pipeline/loss.h"
#include "pipeline/pending.h"
#include "source/call/schema.h"
#include "source/kafka/compaction.h"
#include "source/kafka/fetch_set.h"
#include "source/kafka/ingest.h"
#include "source/kafka/lag.h"
#include "source/kafka/rewrite.h"
#include "source/kafka/seek.h"
#include "source/message/reject.h"
#include "util/compat.h"
#include "util/names.h"

static void *
read_call(Query *level, int rtindex)
{
	return kafka_call_of_entry(level, rtindex);
}

static void
plan_flow(FlowPlan *plan, const SourcePlan *source, const Dataset *dataset)
{
	plan->isolates_rows = true;
	foreach_ptr(KafkaCall, call, source->streams)
		(void) kafka_server_get(call->server, dataset->owner);

	/* A flow needs some of the columns that read_kafka adds, even if its query does not read them.
	 */
	foreach_ptr(MessageStream, stream, plan->messages)
	{
		KafkaCall *call;

		if (OidIsValid(stream->relid))
			continue;
		call = list_nth(source->streams, stream->number);
		call->wanted = bms_add_members(
			call->wanted, messages_wanted(stream, plan->flow->kind == FLOW_APPLY_CHANGES));
	}
}

static void
draft_flow(Flow *flow, List *streams)
{
	flow->topics = kafka_calls_topics(streams);
}

static void
define_flow(const Dataset *dataset, const Flow *flow, const SourcePlan *source)
{
	kafka_pin_latest(dataset, flow, source->streams);
}

static void
drop_offsets(const Flow *flow)
{
	offset_forget_all(flow->id, NULL);
}

static void
prepare(void **shared, const Update *update, const Dataset *dataset, const Flow *flow,
		const SourcePlan *source, bool starts_over)
{
	if (*shared == NULL)
		*shared = fetch_set_create(update->is_continuous);
	fetch_set_add(*shared, dataset, flow, source->streams, starts_over);
}

static bool
finish(void *fetch_set)
{
	bool has_more = fetch_set_has_more(fetch_set);

	fetch_set_end(fetch_set);
	return has_more;
}

static bool
replay_entry(Replay *replay, const SourcePlan *source, Quarantined *entry)
{
	void **registries; /* a List with one, or NULL, for each of the flow's calls */
	MemoryContext previous;

	if (!entry_is_message(entry))
		return false;
	registries = sources_memo(&replay->memos, &kafka_source);
	previous = MemoryContextSwitchTo(replay->memos.context);
	replay_close_writer(replay);
	if (*registries == NULL)
	{
		foreach_ptr(KafkaCall, call, source->streams)
			*registries = lappend(
				*registries, registry_open(kafka_server_get(call->server, replay->dataset->owner)));
	}
	MemoryContextSwitchTo(previous);
	return ingest_replay(replay->dataset, replay->flows, replay->plan, entry, *registries);
}

static char *
find_loss(const Dataset *dataset, List *flows, List *emptied_ids)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		char *loss =
			kafka_find_loss(dataset, plan->flow, sources_streams_of(plan->sources, &kafka_source));

		if (loss != NULL)
			return loss;
	}
	return loss_has_rows(dataset) ? compaction_find_loss(dataset, flows) : NULL;
}

static void
find_pending(Pending *pending, const Dataset *dataset, const FlowPlan *plan,
			 const SourcePlan *source, SourceMemos *memos)
{
	void **cache = sources_memo(memos, &kafka_source);
	TopicLag lag;

	if (*cache == NULL)
		*cache = lag_cache_create(memos->context);
	lag = lag_find(*cache, dataset, plan->flow, source->streams);
	pending->has_work |= lag.messages > 0;
	pending->rows += lag.messages;
	if (!lag.is_live)
		pending->is_uncertain = pending->is_uncounted = true;
}

static void
explain(StringInfo out, const SourcePlan *source, const Flow *flow)
{
	foreach_ptr(KafkaCall, call, source->streams)
	{
		appendStringInfo(out, "\n  reads new messages of %s on Kafka server %s",
						 strings_join(call->topics, ", "), call->server);
		schema_explain(out, call->desc, message_check_columns(call->desc, &call->message));
	}
}

/* The topics are named as in Flow.  A server's name may have a slash, and a topic's may not. */
static List *
describe_topics(List *topics)
{
	List *inputs = NIL;

	foreach_ptr(char, topic, topics)
	{
		SourceInput *input = palloc(sizeof(SourceInput));

		*input = (SourceInput){topic, pnstrdup(topic, strrchr(topic, '/') - topic), true, "kafka",
							   psprintf("STREAM " READ_KAFKA "(%s)", quote_literal_cstr(topic))};
		inputs = lappend(inputs, input);
	}
	return inputs;
}

static List *
list_inputs(const Flow *flow)
{
	return describe_topics(flow->topics);
}

static List *
describe_calls(List *calls)
{
	return describe_topics(kafka_calls_topics(calls));
}

static List *
list_subscriptions(const Flow *flow)
{
	return flow->topics;
}

static pgsocket
rest(void (*wake)(int32 dataset_id))
{
	consumers_announce(wake);
	clients_close_unused();
	return clients_socket();
}

const SourceRoutine kafka_source = {
	.name = "kafka",
	.function = READ_KAFKA,
	.needs_polling = true,
	.gives_messages = true,
	.rewrite_call = rewrite_read_kafka,
	.read_call = read_call,
	.plan = plan_flow,
	.draft = draft_flow,
	.define = define_flow,
	.drop = drop_offsets,
	.prepare = prepare,
	.finish = finish,
	.read_alone = ingest_run,
	.replay = replay_entry,
	.find_loss = find_loss,
	.find_pending = find_pending,
	.explain = explain,
	.list_inputs = list_inputs,
	.describe_calls = describe_calls,
	.list_subscriptions = list_subscriptions,
	.rest = rest,
};
