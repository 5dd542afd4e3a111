/*
 * Running the flows of apply_changes that read Kafka's messages.
 *
 * As in flow/mirroring.c, only rows go through the flow's query, which carries their place in the
 * stream along.  This file prepares that query and takes its results.  routing.c sees each message
 * first, and deals with those that give no row.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "format/debezium/event.h"
#include "replica/routing.h"
#include "replica/upstream_rejects.h"
#include "source/message/unchanged.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/walk.h"

static Bitmapset *
outputs_named(const Replicator *self, List *names)
{
	Bitmapset *outputs = NULL;

	foreach_ptr(char, name, names)
	{
		if (column_index(self->result, name) >= 0)
			outputs = bms_add_member(outputs, column_index(self->result, name));
	}
	return outputs;
}

/* The stream's columns that these columns of the result depend on, by any way. */
static Bitmapset *
columns_behind(const MessageStream *stream, const Bitmapset *outputs)
{
	Bitmapset *columns = NULL;

	foreach_ptr(Trace, trace, stream->traces)
	{
		for (int i = -1; (i = bms_next_member(outputs, i)) >= 0;)
			columns = bms_add_members(columns, trace_columns(trace, list_nth(trace->outputs, i)));
	}
	return columns;
}

/*
 * May a message omit a value that the flow needs?  Only a varlena can be TOASTed, and so omitted.
 */
static bool
may_leave_values_out(const Replicator *self, const MessageStream *stream)
{
	Bitmapset *columns = columns_behind(stream, bms_difference(self->needed, self->keys));

	foreach_ptr(Trace, trace, stream->traces)
		columns = bms_add_members(columns, trace_columns(trace, (Node *) trace->filters));
	columns = bms_del_members(columns, stream->added);
	if (stream->columns[ADDED_UNCHANGED] < 0)
		return false;
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		int origin = stream->origins[i];

		if (origin < 0 || TupleDescAttr(stream->call->desc, origin)->attlen < 0)
			return true;
	}
	return false;
}

static bool
has_known_sequence(const Replicator *self, const Trace *trace)
{
	for (int i = -1; (i = bms_next_member(self->sequence_reads, i)) >= 0;)
	{
		if (!trace_is_known(list_nth(trace->outputs, i)))
			return false;
	}
	return true;
}

/* Narrow the rules down to what holds for this stream too. */
static void
add_overlap_rules(const Replicator *self, const MessageStream *stream, OverlapRules *rules)
{
	if (rules->frontier == NULL)
		*rules = (OverlapRules){frontier_create(), bms_difference(self->kept, self->keys),
								bms_difference(self->kept, self->keys), .shows_filter = true,
								.only_marks = !self->rules.follows_deletes};
	foreach_ptr(Trace, trace, stream->traces)
	{
		foreach_ptr(Node, output, trace->outputs)
		{
			int i = foreach_current_index(output);
			const Bitmapset *columns = trace_columns(trace, output);

			if (!bms_is_empty(columns) && bms_is_subset(columns, stream->added))
				rules->own_values = bms_del_member(rules->own_values, i);
			if (!IsA(output, Var) || !trace_is_known(output) ||
				!bms_is_member(i, rules->own_values))
				rules->deleted_values = bms_del_member(rules->deleted_values, i);
		}
	}
	foreach_ptr(Trace, trace, stream->traces)
	{
		const Bitmapset *shown = bms_union(
			columns_behind(stream, bms_union(rules->deleted_values, self->keys)), stream->added);

		rules->shows_filter &= !trace->is_joined && trace_is_known((Node *) trace->filters) &&
							   bms_is_subset(trace_columns(trace, (Node *) trace->filters), shown);
	}
}

/* Does the target keep a column that tells a delete from a row? */
static bool
keeps_kind(const Replicator *self, const MessageStream *stream)
{
	return bms_overlap(columns_behind(stream, self->kept), stream->kinds);
}

static void
add_stream_rules(const Replicator *self, const MessageStream *stream, ReplicaRules *rules)
{
	const Bitmapset *constant = bms_union(stream->added, columns_behind(stream, self->keys));
	bool marks_rows = keeps_kind(self, stream) && identity_find_unknown_key(stream, self->keys) < 0;

	if (stream->call->message.is_debezium && messages_have_deletes(stream) &&
		(self->rules.follows_deletes || marks_rows))
		add_overlap_rules(self, stream, &rules->inherit.overlap);
	rules->inherits |=
		may_leave_values_out(self, stream) || rules->inherit.overlap.frontier != NULL;
	rules->inherit.fails_on_error |= !OidIsValid(stream->relid) && stream->call->fails_on_error;
	rules->table_ids = list_concat_unique_int(rules->table_ids, stream->table_ids);
	rules->has_seq &= stream->columns[ADDED_SEQ] >= 0;
	rules->deletes_have_sequence &=
		bms_is_subset(columns_behind(stream, self->sequence_reads), stream->added);
	rules->needs_mirror |= list_length(stream->traces) > 1;
	foreach_ptr(Trace, trace, stream->traces)
	{
		bool is_decided = !trace->is_joined && trace_is_known((Node *) trace->filters);
		const Bitmapset *tested = trace_columns(trace, (Node *) trace->filters);
		bool may_drop = !is_decided || !bms_is_subset(tested, constant);

		rules->needs_mirror |= !is_decided;
		rules->inherit.is_filtered |= !is_decided || !bms_is_subset(tested, stream->added);
		rules->deletes_have_sequence &= has_known_sequence(self, trace);

		/* An event that is late must not bring back a row that a later one took out. */
		rules->may_return &= stream->call->message.is_debezium || !may_drop;
	}
}

static ReplicaRules
choose_rules(const Replicator *self, bool is_shared)
{
	const Flow *flow = self->plan->flow;
	ReplicaRules rules = {.order = self->rules.order,
						  .deletes_have_sequence = true,
						  .may_return =
							  self->rules.follows_deletes &&
							  (flow->apply_as_deletes == NULL || self->rules.tests_deletes),
						  .is_shared = is_shared,
						  .inherit.keeps_deleted = self->rules.tests_deletes,
						  .offset_column = bms_next_member(self->sequence_reads, -1),
						  .has_seq = true};

	foreach_ptr(MessageStream, stream, self->plan->messages)
		add_stream_rules(self, stream, &rules);
	rules.may_return &= !rules.deletes_have_sequence;
	return rules;
}

/* The rows that expectations see have this descriptor, which is of options_message_desc(). */
Replicator *
replicator_begin(const Dataset *dataset, int flow_count, const FlowPlan *plan, TupleDesc desc,
				 Checker *checker, Tally *tally)
{
	Replicator *self = palloc(sizeof(Replicator));
	TupleDesc result = query_result_desc(plan->query);
	EventExpressions terms = options_load_expressions(plan->flow, result);
	bool is_shared = flow_count > 1 || list_length(plan->streams) > 1;
	ReplicaRules rules;

	*self = (Replicator){dataset, plan, tally, .result = result};
	self->rules = reading_message_rules(plan->flow, plan->messages, result, terms);
	reading_refuse_unknown_keys(plan->flow, plan->messages, result, self->rules, dataset->keys,
								dataset->name);

	/* A table may have lost columns since.  A flow with sequence_by may be older than the rule. */
	if (plan->flow->sequence_by == NULL)
		reading_refuse_narrow_tables(plan->messages, self->rules, dataset->name);
	self->has_others = is_shared || ((MessageStream *) linitial(plan->messages))->topic_count > 1;
	self->keys = outputs_named(self, dataset->keys);
	self->kept = outputs_named(self, column_names(options_kept_desc(plan->flow, result)));
	self->sequence_reads = outputs_named(self, options_sequence_reads(terms.sequence, result));
	self->delete_reads =
		outputs_named(self, options_sequence_reads(list_make1(terms.is_delete), result));
	self->needed = bms_union(self->kept, bms_union(self->sequence_reads, self->delete_reads));
	self->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->count = GetCurrentTimestamp();

	rules = choose_rules(self, is_shared);
	self->inherits = rules.inherits;
	self->frontier = rules.inherit.overlap.frontier;
	self->deletes_have_sequence = rules.deletes_have_sequence;
	checker_hide_columns(checker, EFFECT_FIELDS);
	self->replica = replica_begin(dataset, plan->flow, desc, checker, tally, &rules);
	return self;
}

/* The column that gives the position of the stream's messages, if it has that. */
static AddedColumn
position_column(const Replicator *self, const MessageStream *stream)
{
	MessageOrder order = messages_own_order(stream);

	if (self->rules.order == ORDER_OFFSET || self->rules.order == ORDER_SEQ)
		return stream->columns[ADDED_SEQ] >= 0 ? ADDED_SEQ : ADDED_OFFSET;
	if (order == ORDER_POSITION)
		return ADDED_POSITION;
	return order == ORDER_SEQ ? ADDED_SEQ : ADDED_OFFSET;
}

static Datum
carried_field(const Replicator *self, const TupleTableSlot *result, AddedColumn column)
{
	int position = self->carried[column];

	return position < 0 || result->tts_isnull[position] ? (Datum) 0 : result->tts_values[position];
}

/* A delete tells nothing but its key, so its row keeps its other values. */
static Bitmapset *
outputs_that_deletes_lack(const Replicator *self)
{
	const Bitmapset *given =
		bms_union(self->stream->added, columns_behind(self->stream, self->keys));
	const Bitmapset *others = bms_difference(self->kept, self->sequence_reads);
	Bitmapset *outputs = NULL;

	if (self->unknown_key >= 0)
		return NULL;
	for (int i = -1; (i = bms_next_member(others, i)) >= 0;)
	{
		const Bitmapset *columns = columns_behind(self->stream, bms_make_singleton(i));

		if (!bms_is_subset(columns, given) && !bms_overlap(columns, self->stream->kinds))
			outputs = bms_add_member(outputs, i);
	}
	return outputs;
}

/* Turn a row of the prepared query into an effect, and give that to the replica. */
static void
put_result(TupleTableSlot *result, void *arg)
{
	Replicator *self = arg;
	const Bitmapset *unchanged;

	self->tally->rows_in++;
	slot_getallattrs(result);
	if (self->stream == NULL)
	{
		(void) replicator_put_event(self, effects_begin_row(self, result));
		return;
	}
	if (self->shows_deleted && routing_is_delete(carried_field(self, result, ADDED_DELETED),
												 carried_field(self, result, ADDED_OP)))
	{
		effects_begin(self, result, EFFECT_KEPT_DELETE, result, self->carried);
		if (self->frontier != NULL)
			effects_name_unchanged(self, outputs_that_deletes_lack(self));
		else
			effects_set_unchanged(self, outputs_that_deletes_lack(self));
		effects_put(self);
		return;
	}
	effects_begin(self, result, EFFECT_ROW, result, self->carried);
	unchanged = unchanged_columns(self->stream, carried_field(self, result, ADDED_UNCHANGED));
	if (unchanged != NULL)
		effects_set_unchanged(
			self, unchanged_outputs(self->ways, unchanged, self->needed, self->dataset->name));
	if (self->inherits)
		effects_set_old_key(self, effects_key_in_header(self, linitial(self->routes),
														carried_field(self, result, ADDED_HEADERS),
														OLD_KEY_HEADER, NULL));
	effects_put(self);
}

/* Returns the form of the flow's query that is to be run into the sink. */
Query *
replicator_prepare_query(Replicator *self, RowSink *sink)
{
	List *messages = self->plan->messages;
	Query *query = copyObjectImpl(self->plan->query);
	bool is_carried[ADDED_COLUMNS] = {0};

	is_carried[ADDED_SEQ] = true;
	is_carried[ADDED_DELETED] = self->rules.tests_deletes;
	is_carried[ADDED_OP] = self->rules.tests_deletes || self->frontier != NULL;
	is_carried[ADDED_SOURCE_TIMESTAMP] = self->frontier != NULL;
	is_carried[ADDED_HEADERS] = self->inherits;
	foreach_ptr(MessageStream, stream, messages)
	{
		is_carried[position_column(self, stream)] = true;
		is_carried[ADDED_UNCHANGED] |= stream->columns[ADDED_UNCHANGED] >= 0;
	}
	for (int i = 0; i < ADDED_COLUMNS; i++)
		self->carried[i] = is_carried[i] ? messages_carry(query, messages, i) : -1;
	*sink = (RowSink){put_result, self};
	return query;
}

/*
 * The query input, which runs the prepared query, is to be given the rows of this stream.  The
 * registry is that of a call, or NULL.
 */
void
replicator_watch(Replicator *self, const MessageStream *stream, QueryInput *query_input,
				 Registry *registry, bool is_replay)
{
	self->stream = stream;
	self->position = position_column(self, stream);
	self->unknown_key = identity_find_unknown_key(stream, self->keys);
	self->shows_deleted =
		self->rules.tests_deletes && (self->unknown_key >= 0 || keeps_kind(self, stream));
	self->ways = ways_create(stream, self->result);
	routing_begin(self, registry);
	upstream_rejects_tell(self);
	if (is_replay)
		replica_expect_old_messages(self->replica);
	query_input_set_gate(query_input, routing_admit, self);
}

/* The watched stream's own columns that the target's keys are computed from. */
Bitmapset *
replicator_key_columns(const Replicator *self)
{
	return bms_difference(columns_behind(self->stream, self->keys), self->stream->added);
}

/* Fill a column of effect.h that is null from the query's own column of that name, if any. */
static void
take_own_column(const Replicator *self, TupleTableSlot *row, EffectField field, const char *name)
{
	int column = column_index(self->result, name);

	if (!effect_has(row, field) && column >= 0 &&
		TupleDescAttr(self->result, column)->atttypid ==
			TupleDescAttr(row->tts_tupleDescriptor, effect_column(row, field))->atttypid)
		effect_set(row, field, row->tts_values[column], row->tts_isnull[column]);
}

/*
 * Put a row from quarantine, or from a stream of another kind.  Returns false if an expectation
 * removed it.  Call in a short-lived memory context.
 */
bool
replicator_put_event(Replicator *self, TupleTableSlot *row)
{
	if (!effect_has(row, EFFECT_KIND))
	{
		take_own_column(self, row, EFFECT_UNCHANGED, UNCHANGED_COLUMN);
		take_own_column(self, row, EFFECT_POSITION, "_source_position");
		take_own_column(self, row, EFFECT_POSITION, "_seq");
		take_own_column(self, row, EFFECT_POSITION, "_offset");
		take_own_column(self, row, EFFECT_SEQ, "_seq");
		take_own_column(self, row, EFFECT_SEQ, "_offset");
	}
	return replica_put_event(self->replica, row);
}

void
replicator_end(Replicator *self)
{
	replica_end(self->replica);
}
