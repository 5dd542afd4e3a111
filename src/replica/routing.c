/*
 * Deciding what a message does to a replica, before the flow's query sees it.
 *
 * Deletes and truncates go round the query, so that no filter or join can swallow them.  A message
 * has no old row, so one for which the query gives nothing takes its key out of the target.
 *
 * The exception is a message that fails a condition on its key, topic or record type.  It is about
 * a row that the query never gives, and has no effect.
 */
#include "postgres.h"

#include "access/detoast.h"

#include "format/debezium/event.h"
#include "replica/routing.h"
#include "source/departures.h"
#include "source/message/reread.h"
#include "source/message/unchanged.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/relation.h"

/* A message on its way along a route. */
typedef struct Trial
{
	const Way *way;
	ProjectionInfo *projection;
	TupleTableSlot *message;
	TupleTableSlot *result;
} Trial;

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
		else if (!identity_is_same(way, self->keys, self->key))
			replica_ignore_overlaps(self->replica);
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
		effects_begin(self, way_project(route->way, route->to_delete, message), EFFECT_DELETE,
					  message, self->stream->columns);
		if (effect_has(self->row, EFFECT_POSITION))
			replica_truncate(self->replica, self->row);
		else
			effects_put(self);
		return;
	}
}

/*
 * A sink has sent all the rows of the message's record again, so those below its _seq are gone.
 * Returns false if the target cannot tell which those are.
 */
bool
routing_reset(Replicator *self, TupleTableSlot *message)
{
	bool is_concerned = false;

	foreach_ptr(Route, route, self->routes)
		is_concerned |= !way_excludes(route->way, message, self->stream->addresses, false);
	if (!is_concerned || !self->rules.follows_deletes)
		return true;
	if (self->has_others || self->rules.order != ORDER_SEQ)
		return false;
	take_truncate(self, message);
	return true;
}

/*
 * Is a part of the deleted key null only because a plain topic's key has no field for it?  Then the
 * tombstone does not say which row it is about.
 */
static bool
lacks_key_field(const Replicator *self, const Route *route)
{
	if (self->stream->call->message.is_debezium || !self->is_key_read)
		return false;
	for (int i = -1; (i = bms_next_member(self->keys, i)) >= 0;)
	{
		if (self->row->tts_isnull[i] &&
			!bms_is_subset(route->way->output_columns[i],
						   bms_union(self->key.columns, self->stream->added)))
			return true;
	}
	return false;
}

/* Put the effects of a delete for one route.  Returns whether the row stays in the target. */
static bool
route_delete(Replicator *self, const Route *route, TupleTableSlot *message)
{
	const MessageStream *stream = self->stream;
	List *new_key = NIL;

	if (self->stream->call->message.is_debezium)
		new_key = effects_key_in_header(self, route, message_field(stream, message, ADDED_HEADERS),
										NEW_KEY_HEADER, message);
	effects_begin(self, way_project(route->way, route->to_delete, message), EFFECT_MOVE, message,
				  stream->columns);
	if (lacks_key_field(self, route))
	{
		for (int i = -1; (i = bms_next_member(self->keys, i)) >= 0;)
			self->row->tts_isnull[i] = true;
	}

	/* What has changed may be a part of the key that the target does not have. */
	if (new_key != NIL && strings_equal(new_key, effects_key_as_text(self, self->row)))
		return false;
	if (new_key != NIL && self->inherits)
	{
		effect_set(self->row, EFFECT_OTHER_KEY, strings_to_array(new_key), false);
		effects_put(self);
		effect_set(self->row, EFFECT_OTHER_KEY, (Datum) 0, true);
	}
	if (!self->rules.follows_deletes ||
		(self->rules.tests_deletes && !replica_is_delete(self->replica, self->row)))
		return true;
	self->tally->rows_in++;
	effect_set(self->row, EFFECT_KIND, Int32GetDatum(EFFECT_DELETE), false);
	effects_put(self);
	return false;
}

/* Route a delete or tombstone.  Returns whether the query is to see the message. */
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

/* Take the message's key out of the target, since the route gives no row for it, or may not. */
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
		old_key =
			effects_key_in_header(self, route, message_field(self->stream, message, ADDED_HEADERS),
								  OLD_KEY_HEADER, message);

	if (has_values_to_hold(self, route, message, unchanged))
		result = try_projection(route->way, route->to_values, route->values_may_fail, message);
	has_values = result != NULL;
	if (!has_values)
		result = try_projection(route->way, route->to_unselected, route->may_fail, message);

	/* A row on which the keys fail cannot have been in the result. */
	if (result == NULL || !effects_have_key(self, result))
		return;
	check_key(self, message);
	effects_begin(self, result, EFFECT_UNSELECTED, message, self->stream->columns);
	if (has_values)
	{
		effect_set(self->row, EFFECT_UNCHANGED, strings_to_array(NIL), false);
		effects_set_unchanged(self,
							  unchanged_outputs(self->ways, unchanged, NULL, self->dataset->name));
	}
	effects_set_old_key(self, old_key);
	effects_put(self);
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
	old_key = effects_key_in_header(
		self, route, message_field(self->stream, message, ADDED_HEADERS), OLD_KEY_HEADER, message);
	if (old_key == NIL)
		constant = bms_add_members(constant, identity_columns(way, self->keys, self->key));
	self->tally->rows_in++;
	effects_begin(self, way_project(way, route->to_row, message),
				  way_may_drop(way, constant) ? EFFECT_ROW_UNKNOWN_IF_ABSENT :
												EFFECT_ROW_IF_PRESENT,
				  message, self->stream->columns);
	effects_set_unchanged(self, outputs);
	effects_set_old_key(self, old_key);
	effects_put(self);
}

/* A table of messages does not have the key that an update without a message key has left. */
static void
refuse_hidden_move(const Replicator *self, const TupleTableSlot *message)
{
	const MessageStream *stream = self->stream;
	Datum headers = message_field(stream, message, ADDED_HEADERS);
	const Bitmapset *columns;

	if (headers == (Datum) 0 || message_field(stream, message, ADDED_KEY) != (Datum) 0)
		return;
	columns = bms_difference(way_columns(linitial(self->ways), self->keys), stream->added);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		const char *name;

		if (stream->origins[i] < 0)
			continue;
		name = NameStr(TupleDescAttr(stream->call->desc, stream->origins[i])->attname);
		if (reread_is_marked_changed(headers, name))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot follow a change of key into %s", self->dataset->name),
				errdetail(
					"A message without a key has changed \"%s\", and %s does not have the old value.",
					name, relation_name(stream->relid)),
				errhint("Read the topic directly, with reset => true; or set the connector's "
						"message.key.columns, and have it fill a new topic."));
	}
}

/* Route an insert or update.  Returns whether the query is to see the message. */
static bool
take_row(Replicator *self, TupleTableSlot *message)
{
	const Bitmapset *unchanged =
		unchanged_columns(self->stream, message_field(self->stream, message, ADDED_UNCHANGED));
	bool is_wanted = false;

	if (self->frontier != NULL && OidIsValid(self->stream->relid))
		refuse_hidden_move(self, message);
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

/* The values are those of _deleted and _op. */
bool
routing_is_delete(Datum deleted, Datum operation)
{
	return DatumGetBool(deleted) || effects_is_operation(operation, DEBEZIUM_DELETE);
}

static void
note_transaction(const Replicator *self, const TupleTableSlot *message)
{
	const MessageStream *stream = self->stream;
	const int *columns = stream->columns;
	int32 partition = UNKNOWN_PARTITION;

	if (columns[ADDED_PARTITION] >= 0 && columns[ADDED_SEQ] >= 0 &&
		(stream->topic_count == 1 || !OidIsValid(stream->relid)))
		partition = DatumGetInt32(message_field(stream, message, ADDED_PARTITION));
	frontier_note(self->frontier, partition,
				  DatumGetInt64(message_field(stream, message, ADDED_SEQ)),
				  DatumGetTimestampTz(message_field(stream, message, ADDED_SOURCE_TIMESTAMP)));
}

/* The gate of the query input.  Returns whether the query is to see the message. */
bool
routing_admit(TupleTableSlot *message, void *arg)
{
	Replicator *self = arg;
	Datum operation;

	slot_getallattrs(message);
	if (self->frontier != NULL)
		note_transaction(self, message);
	operation = message_field(self->stream, message, ADDED_OP);
	if (routing_is_delete(message_field(self->stream, message, ADDED_DELETED), operation))
		return take_delete(self, message);
	if (!effects_is_operation(operation, DEBEZIUM_TRUNCATE))
		return take_row(self, message);
	take_truncate(self, message);
	return false;
}

/* The columns of the result that are computed from these alone. */
static Bitmapset *
outputs_within(const Way *way, const Bitmapset *columns)
{
	Bitmapset *outputs = NULL;

	for (int i = 0; i < way->result->natts; i++)
	{
		if (!bms_is_empty(way->output_columns[i]) && bms_is_subset(way->output_columns[i], columns))
			outputs = bms_add_member(outputs, i);
	}
	return outputs;
}

/* The message has gone to quarantine.  Its row has nulls for the values that do not fit. */
void
routing_reject(Replicator *self, TupleTableSlot *message)
{
	const MessageStream *stream = self->stream;
	Datum operation = message_field(stream, message, ADDED_OP);
	const Bitmapset *unchanged =
		unchanged_columns(stream, message_field(stream, message, ADDED_UNCHANGED));

	if (!self->inherits || self->unknown_key >= 0 ||
		effects_is_operation(operation, DEBEZIUM_TRUNCATE) ||
		routing_is_delete(message_field(stream, message, ADDED_DELETED), operation))
		return;
	foreach_ptr(Route, route, self->routes)
	{
		TupleTableSlot *key;
		List *old_key;

		if (is_excluded(self, route, message, false))
			continue;
		old_key = effects_key_in_header(self, route, message_field(stream, message, ADDED_HEADERS),
										OLD_KEY_HEADER, message);
		if ((key = try_projection(route->way, route->to_key, route->may_fail, message)) == NULL)
			continue;
		effects_begin(self, key, EFFECT_REJECTED, message, stream->columns);
		effects_set_old_key(self, old_key);
		effects_set_unchanged(self,
							  bms_difference(outputs_within(route->way, unchanged), self->keys));
		effects_put(self);
	}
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

/* Call once the replicator has its stream and ways. */
void
routing_begin(Replicator *self, Registry *registry)
{
	self->routes = NIL;
	foreach_ptr(Way, way, self->ways)
		self->routes = lappend(self->routes, create_route(self, way));
	self->key_reader = key_reader_create(self->stream, registry);
	self->key = (MessageKey){0};
	self->is_key_read = self->is_key_checked = false;
	set_identities(self);
}
