/*
 * Applying what messages do to their keys.
 *
 * Each row has the columns of effect.h.  Mostly it becomes an event at once, whose sequence is the
 * position of its message.  Two steps may come before that, each with a sort of its own:
 *
 * - inherit.c, if rows may leave values out as unchanged.
 * - mirror.c, if the sequence is not the stream's, or it is not known beforehand whether the query
 *   will give a row for a message.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "cdc/apply.h"
#include "cdc/ledger.h"
#include "cdc/overtaking.h"
#include "cdc/replica.h"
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
	bool has_old_messages;
	int64 late_before;
};

static ChangePlace
place_of(const TupleTableSlot *row)
{
	return (ChangePlace){effect_position(row), effect_seq(row)};
}

/* Returns whether the row's values go into the target. */
static bool
apply_row(TupleTableSlot *row, void *arg)
{
	Replica *self = arg;

	if (effect_of(row) == EFFECT_UNSELECTED)
		applier_put_departure(self->applier, row, place_of(row), MIRROR_UNSELECTED);
	else if (effect_of(row) == EFFECT_DELETE)
		applier_put_delete(self->applier, row, place_of(row), self->rules.deletes_have_sequence);
	else if (effect_of(row) >= EFFECT_KEPT_DELETE)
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
}

/* The caller holds the dataset's lock and acts as its owner. */
Replica *
replica_begin(const Dataset *dataset, const Flow *flow, TupleDesc source, Checker *checker,
			  Tally *tally, const ReplicaRules *rules)
{
	Replica *self = palloc(sizeof(Replica));

	*self = (Replica){dataset, tally, *rules, .late_before = tally->late};
	foreach_ptr(char, name, dataset->keys)
		self->key_columns = lappend_int(self->key_columns, column_index(source, name));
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
		if (row->tts_isnull[column])
			return false;
	}
	return true;
}

/* The row has a position.  Call this and the next two in a short-lived memory context. */
void
replica_put(Replica *self, TupleTableSlot *row)
{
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
	return applier_put(self->applier, row);
}

void
replica_truncate(Replica *self, TupleTableSlot *row)
{
	if (self->inheritance != NULL)
		inheritance_truncate(self->inheritance, effect_position(row));
	applier_put_truncate(self->applier, row, place_of(row));
}

void
replica_end(Replica *self)
{
	if (self->inheritance != NULL)
		inheritance_end(self->inheritance);
	if (self->rules.needs_mirror)
		mirror_end(applier_mirror(self->applier), (ChangePlace){0});
	applier_end(self->applier);
	if (self->offsets != NULL)
		offset_check_end(self->offsets,
						 self->tally->late > self->late_before && !self->has_old_messages);
}
