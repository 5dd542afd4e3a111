/*
 * Replacing some rows of a table by others, and writing only the difference.
 *
 * The stored rows and the new ones are each sorted by a hash, and merged.  It is a hash of the
 * primary key if the flows give that, so that a row which keeps its key is updated, and otherwise
 * of all the columns that are compared.  Those leave out what no flow gives, and stamps such as
 * now(). Two rows that only share a hash make a delete and an insert, which is right too.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "backfill/difference.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/sorter.h"
#include "write/expressions.h"
#include "write/net.h"
#include "write/router.h"

/* A sorted row has the columns that flows write, and then these. */
enum
{
	SORT_HASH,
	SORT_MEMBER, /* the partition that has the stored row; 0 for a new one */
	SORT_PLACE,	 /* its tid, or the number of a new row */
	SORT_COLUMNS
};

struct Difference
{
	Stage *stage;
	Target *target;
	int width;
	TupleDesc desc;
	TupleTableSlot *row;
	int64 new_count;

	List *key; /* the names of its columns, or NIL */
	RowKey *pairing;
	RowKey *compared;
	RowKey *identity;
	Tuplesortstate *stored;
	Tuplesortstate *new;

	/* The outcome, each by member and place. */
	Tuplesortstate *deletes;
	Tuplesortstate *updates;
	Tuplesortstate *inserts;
	Netter *identities;
	TupleTableSlot *hash;
	DifferenceCounts counts;
};

/* Deleting or updating the rows of one partition after another. */
typedef struct Changer
{
	Difference *difference;
	CmdType command;
	Projection *to_given;
	Writer *statement;
	Writer *writer; /* that one, or a partition's */
	Oid member;		/* which the latter writes */
	MemoryContext context;
} Changer;

static RowKey *
named_key(TupleDesc desc, List *names, RowMatch match)
{
	List *positions = NIL;

	foreach_ptr(char, name, names)
		positions = lappend_int(positions, column_index(desc, name));
	return row_key_create(desc, positions, match);
}

static Tuplesortstate *
sorter_by(const Difference *self, int first)
{
	List *columns = NIL;

	for (int i = first; i < SORT_COLUMNS; i++)
		columns = lappend_int(columns, self->width + i);
	return sorter_begin(self->desc, columns);
}

/* identity names columns that tell a row even if its values change; NIL if there are none. */
Difference *
difference_begin(Stage *stage, List *identity)
{
	Difference *self = palloc0(sizeof(Difference));
	Oid relid = stage->dataset->relid;
	List *steady = stage_steady_columns(stage);
	TupleDesc hash = columns_add_int64(CreateTemplateTupleDesc(0), 1);
	List *compared = NIL;

	foreach_ptr(char, name, stage_given_columns(stage))
	{
		if (strings_contain(steady, name))
			compared = lappend(compared, name);
	}
	self->stage = stage;
	self->target = target_of_all_columns(relid);
	self->width = self->target->desc->natts;
	self->desc = columns_add_int64(self->target->desc, SORT_COLUMNS);
	self->row = MakeSingleTupleTableSlot(self->desc, &TTSOpsVirtual);
	self->key = stage_given_key(stage);
	self->compared = named_key(self->desc, compared, MATCH_IMAGE);
	self->pairing = self->key ? named_key(self->desc, self->key, MATCH_VALUE) : self->compared;
	self->identity = identity ? named_key(self->desc, identity, MATCH_VALUE) : self->compared;
	self->stored = sorter_by(self, SORT_HASH);
	self->new = sorter_by(self, SORT_HASH);
	self->deletes = sorter_by(self, SORT_MEMBER);
	self->updates = sorter_by(self, SORT_MEMBER);
	self->inserts = sorter_by(self, SORT_MEMBER);
	self->identities = net_begin(hash, NULL);
	self->hash = MakeSingleTupleTableSlot(hash, &TTSOpsVirtual);
	return self;
}

/* Sort Difference.row, whose own columns are set. */
static void
sort_row(const Difference *self, Tuplesortstate *sort, Oid member, int64 place)
{
	TupleTableSlot *row = self->row;
	Datum *extra = row->tts_values + self->width;

	extra[SORT_HASH] =
		UInt64GetDatum(row_key_hash(self->pairing, row->tts_values, row->tts_isnull));
	extra[SORT_MEMBER] = Int64GetDatum(member);
	extra[SORT_PLACE] = Int64GetDatum(place);
	memset(row->tts_isnull + self->width, false, sizeof(bool) * SORT_COLUMNS);
	tuplesort_puttupleslot(sort, row);
}

/* A RowCallback for the rows of stage_read(). */
void
difference_put_stored(TupleTableSlot *row, void *difference)
{
	const Difference *self = difference;
	const Datum *place = row->tts_values + row->tts_tupleDescriptor->natts - STORED_COLUMNS;

	slot_getallattrs(row);
	ExecClearTuple(self->row);
	foreach_int(number, self->target->columns)
	{
		self->row->tts_values[foreach_current_index(number)] = row->tts_values[number - 1];
		self->row->tts_isnull[foreach_current_index(number)] = row->tts_isnull[number - 1];
	}
	ExecStoreVirtualTuple(self->row);
	sort_row(self, self->stored, DatumGetObjectId(place[STORED_MEMBER]),
			 tid_to_int64((ItemPointer) DatumGetPointer(place[STORED_TID])));
}

/* This and the next take a row as a TableWriter does.  Call in a short-lived memory context. */
void
difference_put_new(Difference *self, TupleTableSlot *row)
{
	row_store(self->row, row, self->width);
	sort_row(self, self->new, InvalidOid, self->new_count++);
}

static void
count_identity(const Difference *self, TupleTableSlot *row, int64 weight)
{
	slot_getallattrs(row);
	ExecClearTuple(self->hash);
	self->hash->tts_values[0] =
		UInt64GetDatum(row_key_hash(self->identity, row->tts_values, row->tts_isnull));
	self->hash->tts_isnull[0] = false;
	net_put(self->identities, ExecStoreVirtualTuple(self->hash), weight);
}

/* A row that an expectation has removed is not written, but shows that its source has it. */
void
difference_put_rejected(Difference *self, TupleTableSlot *row)
{
	count_identity(self, row, 1);
}

static int64
field(const Difference *self, const TupleTableSlot *row, int column)
{
	return DatumGetInt64(row->tts_values[self->width + column]);
}

/* The slot is left empty at the end. */
static void
advance(Tuplesortstate *sort, TupleTableSlot *row)
{
	if (tuplesort_gettupleslot(sort, true, false, row, NULL))
		slot_getallattrs(row);
}

static void
put_update(Difference *self, const TupleTableSlot *stored, TupleTableSlot *new)
{
	row_store(self->row, new, self->width);
	sort_row(self, self->updates, (Oid) field(self, stored, SORT_MEMBER),
			 field(self, stored, SORT_PLACE));
	self->counts.updated++;
}

/* Deal with the first row of either sort, or of both if they are partners. */
static void
merge_step(Difference *self, TupleTableSlot *stored, TupleTableSlot *new)
{
	bool has_both = !TTS_EMPTY(stored) && !TTS_EMPTY(new);

	if (has_both && field(self, stored, SORT_HASH) == field(self, new, SORT_HASH) &&
		row_key_equal(self->pairing, stored, new))
	{
		if (self->key != NIL && !row_key_equal(self->compared, stored, new))
			put_update(self, stored, new);
		advance(self->stored, stored);
		advance(self->new, new);
	}
	else if (has_both ? field(self, stored, SORT_HASH) <= field(self, new, SORT_HASH) :
						TTS_EMPTY(new))
	{
		tuplesort_puttupleslot(self->deletes, stored);
		count_identity(self, stored, -1);
		self->counts.gone++;
		advance(self->stored, stored);
	}
	else
	{
		tuplesort_puttupleslot(self->inserts, new);
		count_identity(self, new, 1);
		self->counts.come++;
		advance(self->new, new);
	}
}

static void
count_missing(const NetRow *net, void *counts)
{
	((DifferenceCounts *) counts)->missing += Max(-net->weight, 0);
}

/* Compare the rows that have been put.  This writes nothing. */
DifferenceCounts
difference_find(Difference *self)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *stored = MakeSingleTupleTableSlot(self->desc, &TTSOpsMinimalTuple);
	TupleTableSlot *new = MakeSingleTupleTableSlot(self->desc, &TTSOpsMinimalTuple);
	MemoryContext previous;

	tuplesort_performsort(self->stored);
	tuplesort_performsort(self->new);
	advance(self->stored, stored);
	advance(self->new, new);
	previous = MemoryContextSwitchTo(row_context);
	for (; !TTS_EMPTY(stored) || !TTS_EMPTY(new); MemoryContextReset(row_context))
	{
		CHECK_FOR_INTERRUPTS();
		merge_step(self, stored, new);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(row_context);
	tuplesort_end(self->stored);
	tuplesort_end(self->new);
	net_finish(self->identities, self->counts.gone > 0 ? count_missing : NULL, &self->counts);
	return self->counts;
}

static void
change_row(TupleTableSlot *row, void *arg)
{
	Changer *self = arg;
	ItemPointerData tid;
	Oid member;

	slot_getallattrs(row);
	member = (Oid) field(self->difference, row, SORT_MEMBER);
	tid = tid_from_int64(field(self->difference, row, SORT_PLACE));
	if (member != self->member)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);
		Stage *stage = self->difference->stage;

		if (self->writer != self->statement)
			writer_close(self->writer);
		self->writer = writer_open_partition(self->statement, member, self->command);
		self->member = member;
		stage->written = list_append_unique_oid(stage->written, member);
		MemoryContextSwitchTo(previous);
	}
	if (self->command == CMD_DELETE)
		writer_delete(self->writer, &tid);
	else
		writer_update(self->writer, &tid, projection_apply(self->to_given, row));
}

/* An update leaves alone the columns that no flow gives. */
static void
change_rows(Difference *self, Tuplesortstate *rows, CmdType command)
{
	Oid relid = self->target->relid;
	List *given = stage_given_columns(self->stage);
	Changer changer = {self, command, .member = relid, .context = CurrentMemoryContext};
	List *key = NIL;
	Target *target;

	foreach_ptr(char, name, self->key)
		key = lappend_int(key, strings_position(given, name));
	target = target_create(relid, given, key, MATCH_VALUE);
	changer.to_given = projection_create(
		expressions_assign_by_name(self->target->desc, target->desc, InvalidOid), target->desc);
	if (command == CMD_UPDATE && key != NIL && get_rel_relkind(relid) == RELKIND_RELATION)
		changer.statement = writer_open_target(target, &self->stage->tally);
	else
		changer.statement = writer_open(relid, target->columns, &self->stage->tally);
	changer.writer = changer.statement;
	sorter_finish(rows, self->desc, (RowSink){change_row, &changer});
	if (changer.writer != changer.statement)
		writer_close(changer.writer);
	writer_close(changer.statement);
}

static void
route_row(TupleTableSlot *row, void *router)
{
	router_put(router, row);
}

static void
insert_rows(const Difference *self)
{
	Tally *tally = &self->stage->tally;

	if (get_rel_relkind(self->target->relid) == RELKIND_PARTITIONED_TABLE)
	{
		Router *router = router_begin(self->target, tally);

		sorter_finish(self->inserts, self->desc, (RowSink){route_row, router});
		router_end(router);
	}
	else
	{
		Writer *writer = writer_open(self->target->relid, self->target->columns, tally);

		sorter_finish(self->inserts, self->desc, writer_sink(writer));
		writer_close(writer);
	}
}

/* After difference_find(), call this as the table's owner, or else difference_end(). */
void
difference_write(Difference *self)
{
	change_rows(self, self->deletes, CMD_DELETE);
	change_rows(self, self->updates, CMD_UPDATE);
	insert_rows(self);
}

void
difference_end(Difference *self)
{
	tuplesort_end(self->deletes);
	tuplesort_end(self->updates);
	tuplesort_end(self->inserts);
}
