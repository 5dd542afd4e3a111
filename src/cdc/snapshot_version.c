/*
 * The version of a snapshot: the sequence that all of its changes have.
 *
 * A version that reads the snapshot's columns is worked out from the very rows that are applied.
 * Running the source again would cost as much again, and a file or a foreign table may have
 * changed.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/timestamp.h"

#include "catalog/definition.h"
#include "cdc/cutoffs.h"
#include "cdc/ledger.h"
#include "cdc/snapshot_version.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/expressions.h"
#include "write/writer.h"

#define ROWS_NAME "dlt_snapshot"

struct VersionReader
{
	const Layout *layout;
	const Flow *flow;
	MemoryContext context;
	Query *query;		   /* NULL for the time of the refresh */
	Bitmapset *read;	   /* the snapshot's columns that it reads */
	Tuplestorestate *rows; /* with nulls in the others; NULL if it does not read the snapshot */
	TupleTableSlot *row;
	const Datum *value; /* NULL until a row has one */
};

/* Return the expression of a version's query.  A NULL query stands for the time of the refresh. */
Node *
snapshot_version_expression(const Query *query)
{
	return query != NULL ? linitial(query_output_expressions(query)) :
						   (Node *) makeNullConst(TIMESTAMPTZOID, -1, InvalidOid);
}

/* The names of the snapshot's columns that a version's query reads. */
List *
snapshot_version_reads(Query *query, TupleDesc source)
{
	int item = query_sole_item(query);
	Bitmapset *read = item > 0 ? query_columns_read(query, item) : NULL;
	List *names = NIL;

	for (int i = 0; i < source->natts; i++)
	{
		if (bms_is_member(i + 1, read))
			names = lappend(names, NameStr(TupleDescAttr(source, i)->attname));
	}
	return names;
}

static char *
to_text(const Layout *layout, const Datum *version)
{
	return value_to_text(*version, TupleDescAttr(layout->desc, layout->width)->atttypid);
}

static void
read_row(TupleTableSlot *row, void *arg)
{
	VersionReader *self = arg;
	const Datum *value = row->tts_values;

	slot_getallattrs(row);
	if (row->tts_isnull[0])
		return;
	if (self->value == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->value = layout_copy_sequence(self->layout, value);
		MemoryContextSwitchTo(previous);
	}
	else if (layout_compare(self->layout, value, self->value) != 0)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("snapshot for %s has more than one version", self->layout->dataset->name),
				errdetail("Version \"%s\" is %s in one row and %s in another.",
						  self->flow->sequence_by, to_text(self->layout, self->value),
						  to_text(self->layout, value)),
				errhint("Select the rows of one snapshot, or use an aggregate such as max()."));
}

VersionReader *
snapshot_version_begin(const Layout *layout, const Flow *flow, TupleDesc source)
{
	VersionReader *self = palloc0(sizeof(VersionReader));

	*self = (VersionReader){layout, flow, CurrentMemoryContext};
	self->query = flow->terms ? definition_load(flow->terms) : NULL;
	if (self->query == NULL || query_sole_item(self->query) == 0)
		return self;
	self->read = query_columns_read(self->query, query_sole_item(self->query));
	self->rows = tuplestore_begin_heap(false, false, work_mem);
	self->row = MakeSingleTupleTableSlot(source, &TTSOpsVirtual);
	return self;
}

/* Call for each row of the snapshot, whether or not it passes the expectations. */
void
snapshot_version_put(VersionReader *self, TupleTableSlot *row)
{
	int width;

	if (self->rows == NULL)
		return;
	width = self->row->tts_tupleDescriptor->natts;
	row_store(self->row, row, width);

	/* Store only the columns that the version reads.  Member 0 is the whole row. */
	if (!bms_is_member(0, self->read))
	{
		for (int i = 0; i < width; i++)
			self->row->tts_isnull[i] |= !bms_is_member(i + 1, self->read);
	}
	tuplestore_puttupleslot(self->rows, self->row);
}

/* Have the version's query read the rows that were put, in the place of the source. */
static QueryEnvironment *
substitute_rows(const VersionReader *self)
{
	QueryEnvironment *environment = create_queryEnv();
	RangeTblEntry *rte = rt_fetch(query_sole_item(self->query), self->query->rtable);
	TupleDesc desc = self->row->tts_tupleDescriptor;

	query_name_rows(environment, ROWS_NAME, self->rows, desc);
	rte_change_kind(rte, RTE_NAMEDTUPLESTORE);
	rte->subquery = NULL;
	rte->enrname = ROWS_NAME;
	rte->enrtuples = (double) tuplestore_tuple_count(self->rows);
	for (int i = 0; i < desc->natts; i++)
	{
		rte->coltypes = lappend_oid(rte->coltypes, TupleDescAttr(desc, i)->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, TupleDescAttr(desc, i)->atttypmod);
		rte->colcollations = lappend_oid(rte->colcollations, TupleDescAttr(desc, i)->attcollation);
	}
	return environment;
}

/* Run the version's query.  Returns NULL if it gives no value but null. */
static const Datum *
evaluate(VersionReader *self)
{
	const Layout *layout = self->layout;
	TargetEntry *target = linitial(self->query->targetList);
	QueryEnvironment *environment = self->rows ? substitute_rows(self) : NULL;

	target->expr = (Expr *) expression_assign((Node *) target->expr,
											  TupleDescAttr(layout->desc, layout->width));
	(void) query_run(self->query, environment, (RowSink){read_row, self, true});
	if (self->rows != NULL)
		tuplestore_end(self->rows);
	return self->value;
}

/*
 * Return the present time as a version, but later than the latest even if the clock has gone back.
 * The dataset's lock is held, so versions follow the order of refreshes.
 */
static const Datum *
read_clock(const Datum *latest)
{
	Datum *now = palloc(sizeof(Datum));
	TimestampTz time = GetCurrentTimestamp();

	if (latest != NULL && !TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(*latest)))
		time = Max(time, DatumGetTimestampTz(*latest) + 1);
	*now = TimestampTzGetDatum(time);
	return now;
}

/* Compute the version, and compare it with the last snapshot's. */
SnapshotVersion
snapshot_version_end(VersionReader *self)
{
	Cutoffs *cutoffs = cutoffs_open(self->layout, false);
	const Datum *last = cutoffs->latest;
	const Datum *value = self->query ? evaluate(self) : read_clock(last);
	int order = value && last ? layout_compare(self->layout, value, last) : 1;

	cutoffs_close(cutoffs);
	return (SnapshotVersion){value ? *value : (Datum) 0, value == NULL, order == 0, order < 0,
							 last};
}

static void
put_row(TupleTableSlot *row, void *reader)
{
	snapshot_version_put(reader, row);
}

/* Would the snapshot that the query gives now be refused as older?  Act as the dataset's owner. */
bool
snapshot_version_is_older(const Dataset *dataset, const Flow *flow, const Query *query)
{
	VersionReader *reader =
		snapshot_version_begin(layout_create(dataset), flow, query_result_desc(query));

	if (reader->rows != NULL)
		(void) query_run(query, NULL, (RowSink){put_row, reader});
	return snapshot_version_end(reader).is_older;
}

/* Store this as the last version, even if it is older than the one that it replaces. */
void
snapshot_version_save(const Layout *layout, const SnapshotVersion *version)
{
	Cutoffs *cutoffs;

	if (version->is_null)
		return;
	if (version->is_older)
		table_delete_all(ledger_cutoffs_target(layout)->relid, true, NULL);
	cutoffs = cutoffs_open(layout, false);
	cutoffs_add(cutoffs, &version->value);
	cutoffs_save(cutoffs);
	cutoffs_close(cutoffs);
}

void
snapshot_version_refuse_older(const Layout *layout, const Flow *flow,
							  const SnapshotVersion *version)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot apply an older snapshot to %s", layout->dataset->name),
		errdetail("Its version \"%s\" is %s, and %s has been applied.", flow->sequence_by,
				  to_text(layout, &version->value), to_text(layout, version->last)),
		layout->dataset->has_history ?
			errhint(
				"Load a newer one.  To go back to this one and drop the history since, refresh with allow_loss => true.") :
			errhint("Load a newer one.  To go back to this one, refresh with allow_loss => true."));
}

void
snapshot_version_refuse_null(const Layout *layout, const Flow *flow)
{
	ereport(
		ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
		errmsg("snapshot for %s has a null version \"%s\"", layout->dataset->name,
			   flow->sequence_by),
		errhint(
			"If a snapshot can be empty, take its version from elsewhere, as with a subquery."));
}
