/*
 * Keeping the rows on which a flow has failed out of a backfill.
 *
 * Such a row is in quarantine and also still in its source, and must reach the table by only one of
 * the two ways.  So a backfill begins by replaying them, and then passes over a source row for each
 * entry that is left.  Rows are matched by a hash of the columns that the query reads.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "backfill/failed.h"
#include "flow/failed_row.h"
#include "flow/replay.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/relation.h"
#include "util/role.h"

typedef struct Copies
{
	uint64 hash;
	int64 count;
} Copies;

/* The entries for the rows of one input. */
typedef struct FailedRows
{
	const FlowPlan *plan;
	const QueryInput *input;
	RowKey *key;
	HTAB *copies;
	int64 step; /* what a row that is counted adds */

	const Quarantined *entry; /* that is being read */
	uint64 hash;
} FailedRows;

static bool
is_record(Quarantined *entry, void *dataset)
{
	const Flow *flow = flow_by_name(((const Dataset *) dataset)->id, entry->flow);

	return entry->origin != NULL && flow != NULL && flow->topics == NIL;
}

/* Try again the records of a locked table that never became rows. */
void
failed_rows_replay(const Dataset *dataset)
{
	if (quarantine_has_record(dataset->id))
		(void) replay_entries(dataset, is_record, unconstify(Dataset *, dataset));
}

static uint64
hash_row(const FailedRows *self, TupleTableSlot *row)
{
	slot_getallattrs(row);
	return row_key_hash(self->key, row->tts_values, row->tts_isnull);
}

static void
hash_entry(void *arg)
{
	FailedRows *self = arg;

	self->hash = hash_row(self, failed_row_read(self->entry, self->input));
}

/* Set FailedRows.hash, if the entry is one that a replay could put in the input. */
static bool
read_entry(FailedRows *self, const Quarantined *entry)
{
	self->entry = entry;
	return failed_row_key(entry, self->input->stream->source) != NULL &&
		   strcmp(entry->flow, self->plan->flow->name) == 0 &&
		   (stream_is_call(self->input->stream) ||
			failed_row_is_from_table(entry, self->input->stream->relid)) &&
		   attempt(hash_entry, self) == NULL;
}

static bool
add_entry(Quarantined *entry, void *arg)
{
	FailedRows *self = arg;
	Copies *copies;
	bool is_known;

	if (!read_entry(self, entry))
		return false;
	copies = hash_search(self->copies, &self->hash, HASH_ENTER, &is_known);
	copies->count = (is_known ? copies->count : 0) + self->step;
	return false;
}

/* Find the input's entries, and count each by the step.  NULL if there are none. */
static FailedRows *
find_entries(const Stage *stage, const FlowPlan *plan, const QueryInput *input, int64 step)
{
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(Copies),
					   .hcxt = CurrentMemoryContext};
	const Bitmapset *read = failed_row_columns(input);
	FailedRows *self = palloc(sizeof(FailedRows));
	List *columns = NIL;

	for (int i = 0; i < input->desc->natts; i++)
	{
		if (!TupleDescAttr(input->desc, i)->attisdropped &&
			(bms_is_member(i + 1, read) || bms_is_member(0, read)))
			columns = lappend_int(columns, i);
	}
	*self = (FailedRows){
		plan, input, row_key_create(input->desc, columns, MATCH_IMAGE),
		hash_create("dlt failed rows", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT), step};
	if (quarantine_has_record(stage->dataset->id))
		(void) quarantine_visit(stage->dataset->id, add_entry, self);
	return hash_get_num_entries(self->copies) > 0 ? self : NULL;
}

/* Take one from the count of this hash, and return whether there was any. */
static bool
take_copy(const FailedRows *self, uint64 hash)
{
	Copies *copies = hash_search(self->copies, &hash, HASH_FIND, NULL);

	return copies != NULL && copies->count-- > 0;
}

static bool
has_not_failed(TupleTableSlot *row, void *self)
{
	return !take_copy(self, hash_row(self, row));
}

/* Have an input pass over the rows that wait in quarantine.  The caller acts for the flow. */
void
failed_rows_keep_out(const Stage *stage, const FlowPlan *plan, QueryInput *input)
{
	FailedRows *self = find_entries(stage, plan, input, 1);

	if (self != NULL)
		query_input_set_gate(input, has_not_failed, self);
}

static void
count_row(TupleTableSlot *row, void *arg)
{
	const FailedRows *self = arg;
	uint64 hash = hash_row(self, row);
	Copies *copies = hash_search(self->copies, &hash, HASH_FIND, NULL);

	if (copies != NULL)
		copies->count += self->step;
}

static bool
is_replaced(Quarantined *entry, void *arg)
{
	FailedRows *self = arg;

	return read_entry(self, entry) && take_copy(self, self->hash);
}

static void
forget_of_input(const Stage *stage, const FlowPlan *plan, const QueryInput *input)
{
	const Stage *parent = stage_parent(stage, input->stream->relid);
	FailedRows *self = parent != NULL ? find_entries(stage, plan, input, 0) : NULL;

	if (self == NULL)
		return;
	self->step = 1;
	(void) sink_drain(parent->before, parent->desc, (RowSink){count_row, self});
	self->step = -1;
	(void) sink_drain(parent->after, parent->desc, (RowSink){count_row, self});
	(void) quarantine_visit(stage->dataset->id, is_replaced, self);
}

/* Discard the entries for rows that the table's parents no longer have. */
void
failed_rows_forget_replaced(const Stage *stage)
{
	foreach_ptr(FlowPlan, plan, stage->flows)
	{
		StreamQuery *query;
		SavedRole saved;

		if (plan->streams == NIL)
			continue;
		role_enter(stage->dataset->owner, plan->flow->settings, &saved);
		query = stream_query_begin_spool(plan->query);
		foreach_ptr(QueryInput, input, query->inputs)
			forget_of_input(stage, plan, input);
		stream_query_end(query);
		role_leave(&saved);
	}
}
