/*
 * Applying what messages do to their keys.
 *
 * A "replica" is a target that follows Kafka's messages.  Each of its rows has the columns of
 * effect.h.  Mostly a row becomes an event at once, whose sequence is the position of its message.
 * Two steps may come before that, each with a sort of its own:
 *
 * - inherit.c, if rows may leave values out as unchanged.
 * - mirror.c, if the sequence is not the stream's, or it is not known beforehand whether the query
 *   will give a row for a message.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "catalog/event.h"
#include "catalog/quarantine.h"
#include "cdc/apply.h"
#include "cdc/deletions.h"
#include "cdc/ledger.h"
#include "cdc/offset_check.h"
#include "cdc/replica.h"
#include "cdc/splice.h"
#include "util/compat.h"
#include "util/desc.h"

struct Replica
{
	const Dataset *dataset;
	Tally *tally;
	ReplicaRules rules;
	MirrorRules mirror_rules;
	List *key_columns;

	Applier *applier;
	Inheritance *inheritance; /* or NULL */
	OffsetCheck *offsets;	  /* or NULL */
	Deletions *deletions;	  /* NULL if deletes have a sequence */
	Splicer *splicer;		  /* NULL until a history needs it */
	bool has_old_messages;
	bool tables_may_replay; /* a table that the messages come through has rows in quarantine */
	int64 unplaced;			/* replayed messages that have found no place */
	int64 late_before;
	int64 dropped_before;
};

static ChangePlace
place_of(const TupleTableSlot *row)
{
	return (ChangePlace){effect_position(row), effect_seq(row)};
}

/* Did an earlier batch delete the row's key, by a message that came after the row's own? */
static bool
is_obsolete(const Replica *self, TupleTableSlot *row)
{
	TupleTableSlot *key;

	if (self->deletions == NULL || !deletions_may_follow(self->deletions, effect_position(row)))
		return false;
	key = applier_key_of(self->applier, row, false);
	return key != NULL && deletions_find_next(self->deletions, key, effect_position(row)) != NULL;
}

/*
 * Drop an obsolete row or, in a history, hand it to splice.c, since it can still start or end a
 * version.  Returns false if it gave no event, as when an expectation removed it.
 */
static bool
put_obsolete(Replica *self, TupleTableSlot *row)
{
	TupleTableSlot *event;

	if (!self->dataset->has_history ||
		(!effect_is_row(effect_of(row)) && effect_of(row) != EFFECT_UNSELECTED))
		return true;
	if (effect_of(row) == EFFECT_UNSELECTED)
		event = applier_unselected_of(self->applier, row);
	else
		event = applier_event_of(self->applier, row);
	if (event == NULL)
		return false;
	if (self->splicer == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

		self->splicer = splicer_begin(self->dataset, self->deletions);
		MemoryContextSwitchTo(previous);
	}
	splicer_put(self->splicer, event, effect_position(row));
	return true;
}

/*
 * For messages that come through a table, note the position of each key's last row.  Returns true
 * for a replayed delete that such a row has superseded, which must then be skipped.
 */
static bool
follow_table(Replica *self, TupleTableSlot *row)
{
	TupleTableSlot *key;

	if (effect_is_row(effect_of(row)) && self->tables_may_replay)
	{
		key = applier_key_of(self->applier, row, false);
		if (key != NULL)
			deletions_add_row(self->deletions, key, effect_position(row));
	}
	if (effect_of(row) != EFFECT_DELETE)
		return false;
	key = applier_key_of(self->applier, row, false);
	if (key == NULL || !deletions_has_later_row(self->deletions, key, effect_position(row)))
		return false;
	deletions_add(self->deletions, key, effect_position(row), NULL);
	self->unplaced++;
	return true;
}

/*
 * Pass a row's effect to the applier.  Returns false if the target lacks values of the row that a
 * later one may need.
 */
static bool
apply_row(TupleTableSlot *row, void *arg)
{
	Replica *self = arg;
	bool has_tables = self->rules.table_ids != NIL;

	/* A table gives a message that is replayed there like any other. */
	if ((self->has_old_messages || has_tables) && is_obsolete(self, row))
		return put_obsolete(self, row);
	if (has_tables && self->deletions != NULL && follow_table(self, row))
		return false;

	if (effect_of(row) == EFFECT_UNSELECTED)
		applier_put_departure(self->applier, row, place_of(row), MIRROR_UNSELECTED);
	else if (effect_of(row) == EFFECT_DELETE)
		applier_put_delete(self->applier, row, place_of(row), self->rules.deletes_have_sequence);
	else if (effect_of(row) == EFFECT_KEPT_DELETE || effect_is_row(effect_of(row)))
		return applier_put_arrival(self->applier, row, place_of(row));
	return false;
}

static bool
test_delete(TupleTableSlot *row, void *arg)
{
	return replica_is_delete(arg, row);
}

/* Does the target store the messages' positions as its sequence? */
static bool
has_stream_order(const Replica *self)
{
	return (self->rules.order == ORDER_SEQ || self->rules.order == ORDER_POSITION) &&
		   TupleDescAttr(ledger_sequence_desc(self->dataset), 0)->atttypid == INT8OID;
}

static void
choose_mirror_rules(Replica *self)
{
	MirrorRules *rules = &self->mirror_rules;

	self->rules.needs_mirror |= self->rules.order == ORDER_OTHER;
	if (!self->rules.needs_mirror)
		return;
	for (int i = 0; i < ledger_sequence_desc(self->dataset)->natts; i++)
		rules->parts = lappend_int(rules->parts, has_stream_order(self) ? PART_TIME : PART_OTHER);
	rules->has_departures = self->rules.may_return;
	rules->may_share_keys = true;
	rules->truncates_by_key = !mirror_has_stream_order(rules);
	rules->is_shared = self->rules.is_shared;
	rules->deletions = self->deletions;
}

/* The caller holds the dataset's lock and acts as its owner. */
Replica *
replica_begin(const Dataset *dataset, const Flow *flow, TupleDesc source, Checker *checker,
			  Tally *tally, const ReplicaRules *rules)
{
	Replica *self = palloc(sizeof(Replica));

	*self = (Replica){dataset, tally, *rules, .late_before = tally->late,
					  .dropped_before = tally->dropped};
	foreach_ptr(char, name, dataset->keys)
		self->key_columns = lappend_int(self->key_columns, column_index(source, name));
	if (rules->order == ORDER_OTHER && !rules->deletes_have_sequence)
	{
		self->deletions = deletions_begin(dataset, flow->id);
		foreach_int(id, rules->table_ids)
			self->tables_may_replay |= !quarantine_is_empty(id);
	}
	choose_mirror_rules(self);
	self->applier = applier_begin(dataset, flow, source, checker, tally);
	if (self->rules.needs_mirror)
		applier_begin_mirror(self->applier, &self->mirror_rules, PASS_CHANGES, NULL);
	if (rules->inherits)
	{
		self->rules.inherit.has_stream_order = has_stream_order(self);
		self->inheritance = inheritance_begin(dataset, flow, source, checker, self->rules.inherit,
											  (InheritSink){apply_row, test_delete, self});
	}
	if (rules->order == ORDER_OFFSET)
		self->offsets = offset_check_begin(dataset, source, rules->offset_column, rules->has_seq);
	return self;
}

/* The messages come from quarantine, so that later ones may have been applied. */
void
replica_expect_old_messages(Replica *self)
{
	self->has_old_messages = true;
	self->mirror_rules.has_departures = false;
	if (self->inheritance != NULL)
		inheritance_expect_old_messages(self->inheritance);
}

/* See inheritance_ignore_overlaps(). */
void
replica_ignore_overlaps(Replica *self)
{
	if (self->inheritance != NULL)
		inheritance_ignore_overlaps(self->inheritance);
}

/* Does apply_as_deletes hold for the row? */
bool
replica_is_delete(Replica *self, TupleTableSlot *row)
{
	return applier_is_delete(self->applier, row);
}

static bool
has_key(const Replica *self, const TupleTableSlot *row)
{
	foreach_int(column, self->key_columns)
	{
		if (!row->tts_isnull[column])
			return true;
	}
	return false;
}

/* Put a row that has a position.  Call this and the next two in a short-lived memory context. */
void
replica_put(Replica *self, TupleTableSlot *row)
{
	if (self->has_old_messages && self->deletions != NULL && effect_of(row) == EFFECT_DELETE)
	{
		TupleTableSlot *key = applier_key_of(self->applier, row, false);

		if (key != NULL)
			deletions_refuse_replay(self->deletions, key);
	}
	if (self->offsets != NULL)
		offset_check_put(self->offsets, row, effect_position(row));
	if (self->inheritance != NULL && has_key(self, row))
		inheritance_put(self->inheritance, row);
	else
		(void) apply_row(row, self);
}

/* Put a row that is an event like any other.  Returns false if an expectation removed it. */
bool
replica_put_event(Replica *self, TupleTableSlot *row)
{
	/* Only a row from quarantine has both an effect and a position here. */
	if (effect_has(row, EFFECT_KIND) && effect_has(row, EFFECT_POSITION) && is_obsolete(self, row))
		return put_obsolete(self, row);
	return applier_put(self->applier, row);
}

void
replica_truncate(Replica *self, TupleTableSlot *row)
{
	if (self->inheritance != NULL)
		inheritance_truncate(self->inheritance, effect_position(row));
	if (self->deletions != NULL)
		deletions_add_truncate(self->deletions, effect_position(row));
	applier_put_truncate(self->applier, row, place_of(row));
}

/*
 * May a message that has been read come again from quarantine?  Rows that this batch's expectations
 * removed count too, though they are not in quarantine yet.
 */
static bool
may_be_replayed(const Replica *self)
{
	return self->tables_may_replay || self->tally->dropped > self->dropped_before ||
		   !quarantine_is_empty(self->dataset->id);
}

/* Apply the batch.  The order matters: each stage feeds those after it. */
void
replica_end(Replica *self)
{
	if (self->inheritance != NULL)
		inheritance_end(self->inheritance);
	if (self->rules.needs_mirror)
		mirror_end(applier_mirror(self->applier), (ChangePlace){0});
	applier_end(self->applier);
	if (self->splicer != NULL)
		self->unplaced += splicer_end(self->splicer, self->tally);
	if (self->deletions != NULL)
		deletions_end(self->deletions, may_be_replayed(self));
	if (self->unplaced > 0)
		event_warn(NULL, self->dataset, "replayed",
				   psprintf("replayed messages that have no effect: " INT64_FORMAT, self->unplaced),
				   "Their keys have later rows, and sequence_by gives them no place among those.",
				   "A full refresh reads the messages in their order.");
	if (self->offsets != NULL)
		offset_check_end(self->offsets,
						 self->tally->late > self->late_before && !self->has_old_messages);
}
