/*
 * Running the flows of apply_changes that read Kafka's messages.
 *
 * As in mirroring.c, only rows go through the flow's query, which carries their place in the stream
 * along.  Deletes and truncates go round it, so that no filter or join can swallow them.  A message
 * has no old row, so one for which the query gives nothing takes its key out of the target.
 *
 * The exception is a message that fails a condition on its key, topic or record type.  It is about
 * a row that the query never gives, and has no effect.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "cdc/reading.h"
#include "cdc/replica.h"
#include "format/message/debezium.h"
#include "refresh/replicating.h"
#include "source/departures.h"
#include "source/identity.h"
#include "source/unchanged.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/value.h"
#include "util/walk.h"

/* One way from the stream being read to the query's result. */
typedef struct Route
{
	const Way *way;
	Bitmapset *identity;	/* see identity_columns() */
	Bitmapset *selectors;	/* those, and the other columns that read_kafka adds */
	bool may_fail;			/* to_unselected can, on a row that a filter was to keep from it */
	ProjectionInfo *to_key; /* these give some columns of the result */
	ProjectionInfo *to_delete;
	ProjectionInfo *to_unselected;
	ProjectionInfo *to_values; /* the same, with all that the target needs */
	bool values_may_fail;
	Bitmapset *large_columns; /* those of variable length that it reads */
	ProjectionInfo *to_row;	  /* NULL until it is needed */
} Route;

struct Replicator
{
	const Dataset *dataset;
	const FlowPlan *plan;
	Tally *tally;
	MessageRules rules;
	Replica *replica;
	bool has_others; /* the target has rows of more than one topic, stream or flow */
	bool inherits;
	bool deletes_have_sequence;

	/* Sets of the columns of the query's result. */
	TupleDesc result;
	Bitmapset *keys;
	Bitmapset *needed; /* by the target or the flow's terms */
	Bitmapset *kept;
	Bitmapset *sequence_reads;
	Bitmapset *delete_reads;

	int carried[ADDED_COLUMNS]; /* where the prepared query gives each; or -1 */
	TupleTableSlot *row;		/* as the replica takes it */
	int64 count;				/* stands for the order of a table that has none */

	/* The stream being read; NULL for one of another kind. */
	const MessageStream *stream;
	AddedColumn position;
	List *ways;
	List *routes;
	int unknown_key;	/* see identity_find_unknown_key() */
	bool shows_deleted; /* a delete that removes nothing has something to put in the target */
	KeyReader *key_reader;
	MessageKey key;
	bool is_key_read;
	bool is_key_checked;
};

/* A message on its way along a route. */
typedef struct Trial
{
	const Way *way;
	ProjectionInfo *projection;
	TupleTableSlot *message;
	TupleTableSlot *result;
} Trial;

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

/* Only a value of variable length is ever stored apart from its row. */
static bool
may_leave_values_out(const Replicator *self, const MessageStream *stream)
{
	Bitmapset *columns = columns_behind(stream, bms_difference(self->needed, self->keys));

	foreach_ptr(Trace, trace, stream->traces)
		columns = bms_add_members(columns, trace_columns(trace, (Node *) trace->filters));
	columns = bms_del_members(columns, stream->added);
	for (int i = -1;
		 stream->columns[ADDED_UNCHANGED] >= 0 && (i = bms_next_member(columns, i)) >= 0;)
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

static void
add_stream_rules(const Replicator *self, const MessageStream *stream, ReplicaRules *rules)
{
	const Bitmapset *constant = bms_union(stream->added, columns_behind(stream, self->keys));

	rules->inherits |= may_leave_values_out(self, stream);
	rules->inherit.fails_on_error |= !OidIsValid(stream->relid) && stream->call->fails_on_error;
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
	EventTerms terms = options_load_terms(plan->flow, result);
	bool is_shared = flow_count > 1 || list_length(plan->streams) > 1;
	ReplicaRules rules;

	*self = (Replicator){dataset, plan, tally, .result = result};
	self->rules = reading_message_rules(plan->flow, plan->messages, result, terms);
	reading_refuse_unknown_keys(plan->flow, plan->messages, result, self->rules, dataset->keys,
								dataset->name);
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

/* Take a number from a row that has it in this column, or in none. */
static void
set_number(Replicator *self, EffectField field, const TupleTableSlot *from, int column)
{
	if (column >= 0 && !from->tts_isnull[column])
		effect_set(self->row, field, from->tts_values[column], false);
	else if (field == EFFECT_SEQ || self->plan->flow->sequence_by != NULL)
	{
		/* The rows of a table come in the order that they were added. */
		effect_set(self->row, field, Int64GetDatum(PG_INT64_MIN / 2 + self->count++), false);
	}
}

/* Start the replica's row with the columns of the query's result. */
static TupleTableSlot *
begin_row(Replicator *self, TupleTableSlot *result)
{
	row_store(self->row, result, self->result->natts);
	memset(self->row->tts_isnull + self->result->natts, true, sizeof(bool) * EFFECT_FIELDS);
	return self->row;
}

/* The same with a place, from a row that has each of the added columns where the array says. */
static void
begin_effect(Replicator *self, TupleTableSlot *result, Effect effect, const TupleTableSlot *from,
			 const int *columns)
{
	effect_set(begin_row(self, result), EFFECT_KIND, Int32GetDatum(effect), false);
	set_number(self, EFFECT_POSITION, from, columns[self->position]);
	set_number(self, EFFECT_SEQ, from, columns[ADDED_SEQ]);
}

static void
put_effect(Replicator *self)
{
	self->tally->method = "apply_changes";
	if (effect_has(self->row, EFFECT_POSITION))
		replica_put(self->replica, self->row);
	else if (effect_of(self->row) >= EFFECT_DELETE)
		(void) replica_put_event(self->replica, self->row);
}

static void
set_unchanged(Replicator *self, const Bitmapset *outputs)
{
	List *names = NIL;

	for (int i = -1; (i = bms_next_member(outputs, i)) >= 0;)
	{
		self->row->tts_isnull[i] = true;
		names = lappend(names, NameStr(TupleDescAttr(self->result, i)->attname));
	}
	if (names != NIL)
		effect_set(self->row, EFFECT_UNCHANGED, strings_to_array(names), false);
}

/* The keys in a row of the query's result, as text; or NIL if one is null. */
static List *
key_as_text(const Replicator *self, const TupleTableSlot *result)
{
	List *texts = NIL;

	foreach_ptr(char, name, self->dataset->keys)
	{
		int i = column_index(self->result, name);

		if (result->tts_isnull[i])
			return NIL;
		texts = lappend(
			texts, value_to_text(result->tts_values[i], TupleDescAttr(self->result, i)->atttypid));
	}
	return texts;
}

/*
 * The target's key for the message key in one of Debezium's headers, or NIL if there is none or the
 * query leaves that out.  The message is NULL if its row has been through the query.
 */
static List *
key_in_header(Replicator *self, const Route *route, Datum headers, const char *name,
			  TupleTableSlot *message)
{
	const Way *way = route->way;
	TupleTableSlot *other;

	if (headers == (Datum) 0 || self->unknown_key >= 0 ||
		(other = key_reader_read_header(self->key_reader, headers, name, message)) == NULL ||
		way_excludes(way, other, route->identity, false))
		return NIL;
	return key_as_text(self, way_project(way, route->to_key, other));
}

/* Note the key that the replica's row comes from, if that is another. */
static void
set_old_key(Replicator *self, List *old_key)
{
	if (old_key != NIL && !strings_equal(old_key, key_as_text(self, self->row)))
		effect_set(self->row, EFFECT_OTHER_KEY, strings_to_array(old_key), false);
}

static Datum
carried_field(const Replicator *self, const TupleTableSlot *result, AddedColumn column)
{
	int position = self->carried[column];

	return position < 0 || result->tts_isnull[position] ? (Datum) 0 : result->tts_values[position];
}

/* The value is one of _op, or 0. */
static bool
is_operation(Datum value, char operation)
{
	const text *name = value != (Datum) 0 ? DatumGetTextPP(value) : NULL;

	return name != NULL && VARSIZE_ANY_EXHDR(name) == 1 && *VARDATA_ANY(name) == operation;
}

/* The values are those of _deleted and _op. */
static bool
is_delete(Datum deleted, Datum operation)
{
	return DatumGetBool(deleted) || is_operation(operation, DEBEZIUM_DELETE);
}

/* A delete tells nothing but its key, so its row keeps its other values. */
static Bitmapset *
outputs_that_deletes_lack(const Replicator *self)
{
	const Bitmapset *given =
		bms_union(self->stream->added, columns_behind(self->stream, self->keys));
	const Bitmapset *others = bms_difference(self->kept, self->sequence_reads);
	Bitmapset *outputs = NULL;

	for (int i = -1; self->unknown_key < 0 && (i = bms_next_member(others, i)) >= 0;)
	{
		const Bitmapset *columns = columns_behind(self->stream, bms_make_singleton(i));

		if (!bms_is_subset(columns, given) && !bms_overlap(columns, self->stream->kinds))
			outputs = bms_add_member(outputs, i);
	}
	return outputs;
}

static void
put_result(TupleTableSlot *result, void *arg)
{
	Replicator *self = arg;
	const Bitmapset *unchanged;

	self->tally->rows_in++;
	slot_getallattrs(result);
	if (self->stream == NULL)
	{
		(void) replicator_put_event(self, begin_row(self, result));
		return;
	}
	if (self->shows_deleted && is_delete(carried_field(self, result, ADDED_DELETED),
										 carried_field(self, result, ADDED_OP)))
	{
		begin_effect(self, result, EFFECT_KEPT_DELETE, result, self->carried);
		set_unchanged(self, outputs_that_deletes_lack(self));
		put_effect(self);
		return;
	}
	begin_effect(self, result, EFFECT_ROW, result, self->carried);
	unchanged = unchanged_columns(self->stream, carried_field(self, result, ADDED_UNCHANGED));
	if (unchanged != NULL)
		set_unchanged(self,
					  unchanged_outputs(self->ways, unchanged, self->needed, self->dataset->name));
	if (self->inherits)
		set_old_key(self, key_in_header(self, linitial(self->routes),
										carried_field(self, result, ADDED_HEADERS), OLD_KEY_HEADER,
										NULL));
	put_effect(self);
}

/* Returns the form of the flow's query that is to be run into the sink. */
Query *
replicator_prepare_query(Replicator *self, RowSink *sink)
{
	List *messages = self->plan->messages;
	Query *query = copyObjectImpl(self->plan->query);
	bool is_carried[ADDED_COLUMNS] = {0};

	is_carried[ADDED_SEQ] = true;
	is_carried[ADDED_DELETED] = is_carried[ADDED_OP] = self->rules.tests_deletes;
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

static void
set_identities(Replicator *self)
{
	foreach_ptr(Route, route, self->routes)
	{
		route->identity = identity_columns(route->way, self->keys, self->key);

		/* A row that the target's own keys keep out may yet bring its values to another key. */
		if (self->inherits && self->rules.follows_deletes)
			route->identity =
				bms_del_members(route->identity, bms_difference(way_columns(route->way, self->keys),
																self->stream->added));
		route->selectors = bms_union(route->identity, self->stream->added);
	}
}

/* Learn from a message which columns the topic is keyed by.  False if it has no key. */
static bool
read_key(Replicator *self, const TupleTableSlot *message)
{
	Datum key = message_field(self->stream, message, ADDED_KEY);
	MemoryContext previous;

	if (key == (Datum) 0)
		return false;
	self->key = key_reader_describe(self->key_reader, key);
	self->is_key_read = true;
	previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));
	self->key.columns = bms_copy(self->key.columns);
	set_identities(self);
	MemoryContextSwitchTo(previous);
	return true;
}

/* Call for a message that is to bear on the target.  The first with a key stands for the rest. */
static void
check_key(Replicator *self, const TupleTableSlot *message)
{
	if (self->is_key_checked || !read_key(self, message))
		return;
	self->is_key_checked = true;
	foreach_ptr(Way, way, self->ways)
	{
		if (self->rules.follows_deletes && self->unknown_key < 0)
			identity_check(way, self->keys, self->key, self->plan->flow->sequence_by != NULL,
						   self->dataset->name);
	}
}

/* Is the message about a row that the route never gives, or else not one that it reads? */
static bool
is_excluded(Replicator *self, const Route *route, TupleTableSlot *message, bool is_row)
{
	const MessageStream *stream = self->stream;

	if (route->way->conditions == NIL)
		return false;

	/* The key of another record type says nothing of ours. */
	if (way_excludes(route->way, message, is_row ? stream->added : stream->addresses, is_row))
		return true;
	if (!self->is_key_read)
		(void) read_key(self, message);
	return way_excludes(route->way, message, is_row ? route->selectors : route->identity, is_row);
}

static void
take_truncate(Replicator *self, TupleTableSlot *message)
{
	foreach_ptr(Route, route, self->routes)
	{
		if (!self->rules.follows_truncates ||
			way_excludes(route->way, message, self->stream->addresses, false))
			continue;
		if (self->has_others && self->plan->flow->apply_as_truncates == NULL)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot apply a truncate to %s, which has rows from other sources",
					   self->dataset->name),
				errhint("Set apply_as_truncates to 'false' to keep all rows, or to $$_op = 't'$$ "
						"to delete them all."));
		self->tally->rows_in++;
		begin_effect(self, way_project(route->way, route->to_delete, message), EFFECT_DELETE,
					 message, self->stream->columns);
		if (effect_has(self->row, EFFECT_POSITION))
			replica_truncate(self->replica, self->row);
		else
			put_effect(self);
		return;
	}
}

/* Returns whether the row stays in the target although its message deletes it. */
static bool
route_delete(Replicator *self, const Route *route, TupleTableSlot *message)
{
	const MessageStream *stream = self->stream;
	List *new_key = NIL;

	if (self->stream->call->message.is_debezium)
		new_key = key_in_header(self, route, message_field(stream, message, ADDED_HEADERS),
								NEW_KEY_HEADER, message);
	begin_effect(self, way_project(route->way, route->to_delete, message), EFFECT_MOVE, message,
				 stream->columns);

	/* What has changed may be a part of the key that the target does not have. */
	if (new_key != NIL && strings_equal(new_key, key_as_text(self, self->row)))
		return false;
	if (new_key != NIL && self->inherits)
	{
		effect_set(self->row, EFFECT_OTHER_KEY, strings_to_array(new_key), false);
		put_effect(self);
		effect_set(self->row, EFFECT_OTHER_KEY, (Datum) 0, true);
	}
	if (!self->rules.follows_deletes ||
		(self->rules.tests_deletes && !replica_is_delete(self->replica, self->row)))
		return true;
	self->tally->rows_in++;
	effect_set(self->row, EFFECT_KIND, Int32GetDatum(EFFECT_DELETE), false);
	put_effect(self);
	return false;
}

/* Returns whether the query is to see the message. */
static bool
take_delete(Replicator *self, TupleTableSlot *message)
{
	bool stays = false;

	foreach_ptr(Route, route, self->routes)
	{
		if (is_excluded(self, route, message, false))
			continue;
		if (self->unknown_key >= 0 && self->rules.follows_deletes)
			departures_refuse_key(NameStr(TupleDescAttr(self->result, self->unknown_key)->attname),
								  self->dataset->name);
		check_key(self, message);
		stays |= self->unknown_key >= 0 || route_delete(self, route, message);
	}
	return stays && self->shows_deleted;
}

static void
run_trial(void *arg)
{
	Trial *trial = arg;

	trial->result = way_project(trial->way, trial->projection, trial->message);
}

/* NULL if the projection fails, as it may on a row that a filter was to keep from it. */
static TupleTableSlot *
try_projection(const Way *way, ProjectionInfo *projection, bool may_fail, TupleTableSlot *message)
{
	Trial trial = {way, projection, message};

	if (may_fail)
		(void) attempt(run_trial, &trial);
	else
		run_trial(&trial);
	return trial.result;
}

/*
 * Are the values of a message that gives no row to be held, for a later one that does?  PostgreSQL
 * never stores a value apart from its row unless it is larger than a pointer to it would be.
 */
static bool
has_values_to_hold(const Replicator *self, const Route *route, const TupleTableSlot *message,
				   const Bitmapset *unchanged)
{
	if (!self->inherits || list_length(self->routes) > 1 ||
		!unchanged_can_be_kept(route->way, unchanged, self->needed))
		return false;
	for (int i = -1; (i = bms_next_member(route->large_columns, i)) >= 0;)
	{
		if (bms_is_member(i, unchanged) ||
			(!message->tts_isnull[i] &&
			 toast_raw_datum_size(message->tts_values[i]) > MAXALIGN(TOAST_POINTER_SIZE)))
			return true;
	}
	return false;
}

/* With ignore_null_updates, a null that a condition tests is no reason for the row to leave. */
static bool
tests_ignored_null(const Replicator *self, const Way *way, const TupleTableSlot *message)
{
	const Bitmapset *columns;

	if (!self->plan->flow->ignore_null_updates)
		return false;
	columns = bms_difference(trace_columns(way->trace, (Node *) way->trace->filters),
							 self->stream->added);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		if (message->tts_isnull[i])
			return true;
	}
	return false;
}

/* The route gives no row for the message, or may not. */
static void
put_unselected(Replicator *self, const Route *route, TupleTableSlot *message,
			   const Bitmapset *unchanged)
{
	TupleTableSlot *result = NULL;
	bool has_values;
	List *old_key = NIL;

	if (!self->rules.follows_deletes || self->unknown_key >= 0 ||
		!messages_have_deletes(self->stream) || tests_ignored_null(self, route->way, message))
		return;
	if (self->inherits)
		old_key = key_in_header(self, route, message_field(self->stream, message, ADDED_HEADERS),
								OLD_KEY_HEADER, message);

	if (has_values_to_hold(self, route, message, unchanged))
		result = try_projection(route->way, route->to_values, route->values_may_fail, message);
	has_values = result != NULL;
	if (!has_values)
		result = try_projection(route->way, route->to_unselected, route->may_fail, message);

	/* A row on which the keys fail cannot have been in the result. */
	if (result == NULL)
		return;
	for (int i = -1; (i = bms_next_member(self->keys, i)) >= 0;)
	{
		if (result->tts_isnull[i])
			return;
	}
	check_key(self, message);
	begin_effect(self, result, EFFECT_UNSELECTED, message, self->stream->columns);
	if (has_values)
	{
		effect_set(self->row, EFFECT_UNCHANGED, strings_to_array(NIL), false);
		set_unchanged(self, unchanged_outputs(self->ways, unchanged, NULL, self->dataset->name));
	}
	set_old_key(self, old_key);
	put_effect(self);
}

/*
 * Give the row for a message that meets the route's conditions, if those on its unchanged columns
 * hold as they did before.  The query would test their nulls, so we compute its result here.
 */
static void
put_assumed_row(Replicator *self, Route *route, TupleTableSlot *message, const Bitmapset *unchanged)
{
	const Way *way = route->way;
	const char *target = self->dataset->name;
	const Bitmapset *outputs = unchanged_outputs(self->ways, unchanged, self->needed, target);
	Bitmapset *constant = bms_union(route->identity, unchanged);
	List *old_key;

	/* The target must show whether the row's last message met them. */
	if (!way->is_decided || !trace_is_known((Node *) way->trace->outputs) ||
		list_length(self->routes) > 1 || !self->rules.follows_deletes || self->unknown_key >= 0 ||
		!messages_have_deletes(self->stream))
		unchanged_refuse_test(way, unchanged, target);
	if (route->to_row == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

		route->to_row = way_projection(way, bms_add_range(NULL, 0, self->result->natts - 1));
		MemoryContextSwitchTo(previous);
	}
	old_key = key_in_header(self, route, message_field(self->stream, message, ADDED_HEADERS),
							OLD_KEY_HEADER, message);
	if (old_key == NIL)
		constant = bms_add_members(constant, identity_columns(way, self->keys, self->key));
	self->tally->rows_in++;
	begin_effect(self, way_project(way, route->to_row, message),
				 way_may_drop(way, constant) ? EFFECT_ROW_OF_PRESENT : EFFECT_ROW_IF_PRESENT,
				 message, self->stream->columns);
	set_unchanged(self, outputs);
	set_old_key(self, old_key);
	put_effect(self);
}

/* Returns whether the query is to see the message. */
static bool
take_row(Replicator *self, TupleTableSlot *message)
{
	const Bitmapset *unchanged =
		unchanged_columns(self->stream, message_field(self->stream, message, ADDED_UNCHANGED));
	bool is_wanted = false;

	foreach_ptr(Route, route, self->routes)
	{
		const Way *way = route->way;

		if (way_rejects(way, message, unchanged))
		{
			if (!is_excluded(self, route, message, true))
				put_unselected(self, route, message, unchanged);
			continue;
		}
		check_key(self, message);
		if (unchanged != NULL && unchanged_is_tested(way, unchanged, self->dataset->name))
		{
			put_assumed_row(self, route, message, unchanged);
			continue;
		}
		if (!way->is_decided)
			put_unselected(self, route, message, unchanged);
		is_wanted = true;
	}
	return is_wanted;
}

static bool
admit(TupleTableSlot *message, void *arg)
{
	Replicator *self = arg;
	Datum operation;

	slot_getallattrs(message);
	operation = message_field(self->stream, message, ADDED_OP);
	if (is_delete(message_field(self->stream, message, ADDED_DELETED), operation))
		return take_delete(self, message);
	if (!is_operation(operation, DEBEZIUM_TRUNCATE))
		return take_row(self, message);
	take_truncate(self, message);
	return false;
}

static bool
is_plain_output(const Way *way, int output)
{
	return IsA(list_nth(way->trace->outputs, output), Var);
}

static Route *
create_route(const Replicator *self, const Way *way)
{
	Route *route = palloc0(sizeof(Route));
	const Bitmapset *with_sequence = bms_union(self->keys, self->sequence_reads);
	const Bitmapset *read = bms_difference(way_columns(way, bms_difference(self->kept, self->keys)),
										   way->stream->added);
	Bitmapset *of_delete = bms_copy(self->deletes_have_sequence ? with_sequence : self->keys);

	if (self->rules.tests_deletes)
		of_delete = bms_add_members(of_delete, self->delete_reads);
	for (int i = 0; i < self->result->natts; i++)
	{
		if (is_plain_output(way, i))
			of_delete = bms_add_member(of_delete, i);
		else if (trace_is_known(list_nth(way->trace->outputs, i)))
		{
			route->may_fail |= bms_is_member(i, with_sequence);
			route->values_may_fail |= bms_is_member(i, self->needed);
		}
	}
	for (int i = -1; (i = bms_next_member(read, i)) >= 0;)
	{
		if (TupleDescAttr(way->stream->desc, i)->attlen == -1)
			route->large_columns = bms_add_member(route->large_columns, i);
	}
	if (self->inherits)
		route->to_values = way_projection(way, self->needed);
	route->way = way;
	route->to_key = way_projection(way, self->keys);
	route->to_delete = way_projection(way, of_delete);
	route->to_unselected = way_projection(way, with_sequence);
	return route;
}

/*
 * The funnel, which runs the prepared query, is to be given the rows of this stream.  The registry
 * is that of a call, or NULL.
 */
void
replicator_watch(Replicator *self, const MessageStream *stream, Funnel *funnel, Registry *registry,
				 bool is_replay)
{
	self->stream = stream;
	self->position = position_column(self, stream);
	self->unknown_key = identity_find_unknown_key(stream, self->keys);
	self->shows_deleted =
		self->rules.tests_deletes &&
		(self->unknown_key >= 0 || bms_overlap(columns_behind(stream, self->kept), stream->kinds));
	self->ways = ways_create(stream, self->result);
	self->routes = NIL;
	foreach_ptr(Way, way, self->ways)
		self->routes = lappend(self->routes, create_route(self, way));
	self->key_reader = key_reader_create(stream, registry);
	self->key = (MessageKey){0};
	self->is_key_read = self->is_key_checked = false;
	set_identities(self);
	if (is_replay)
		replica_expect_old_messages(self->replica);
	funnel_set_gate(funnel, admit, self);
}

/* Fill a column of effect.h that is null from the query's own column of that name, if it has one.
 */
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
