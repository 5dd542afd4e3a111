/*
 * The version of a snapshot: the sequence that all of its changes have.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/timestamp.h"

#include "catalog/definition.h"
#include "cdc/cutoffs.h"
#include "cdc/snapshot_version.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/terms.h"

typedef struct Reading
{
	const Layout *layout;
	const Flow *flow;
	MemoryContext context;
	const Datum *value; /* NULL until a row has one */
} Reading;

/* The expression in a version's query, which is NULL for the time of the refresh. */
Node *
snapshot_version_term(const Query *query)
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
	Reading *reading = arg;
	const Datum *value = row->tts_values;

	slot_getallattrs(row);
	if (row->tts_isnull[0])
		return;
	if (reading->value == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(reading->context);

		reading->value = layout_copy_sequence(reading->layout, value);
		MemoryContextSwitchTo(previous);
	}
	else if (layout_compare(reading->layout, value, reading->value) != 0)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("snapshot for %s has more than one version", reading->layout->dataset->name),
				errdetail("Version \"%s\" is %s in one row and %s in another.",
						  reading->flow->sequence_by, to_text(reading->layout, reading->value),
						  to_text(reading->layout, value)),
				errhint("Select the rows of one snapshot, or use an aggregate such as max()."));
}

/* NULL if it is null, or reads the rows and none has one. */
static const Datum *
evaluate(const Layout *layout, const Flow *flow)
{
	Query *query = definition_load(flow->terms);
	TargetEntry *target = linitial(query->targetList);
	Reading reading = {layout, flow, CurrentMemoryContext};

	target->expr =
		(Expr *) term_assign((Node *) target->expr, TupleDescAttr(layout->desc, layout->width));
	(void) query_run(query, NULL, (RowSink){read_row, &reading, true});
	return reading.value;
}

/* The dataset's lock is held, so this follows the order of refreshes whatever the clock does. */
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

/* Work out the version of the present snapshot, and record it unless it is to be skipped. */
SnapshotVersion
snapshot_version_take(const Layout *layout, const Flow *flow)
{
	Cutoffs *cutoffs = cutoffs_open(layout, false);
	const Datum *value = flow->terms ? evaluate(layout, flow) : read_clock(cutoffs->latest);
	int order = value && cutoffs->latest ? layout_compare(layout, value, cutoffs->latest) : 1;
	SnapshotVersion version = {value ? *value : (Datum) 0, value == NULL, order == 0};

	if (order < 0)
		version.why_skipped = psprintf("version %s is older than %s, which has been applied",
									   to_text(layout, value), to_text(layout, cutoffs->latest));
	else if (value != NULL)
	{
		cutoffs_add(cutoffs, value);
		cutoffs_save(cutoffs);
	}
	cutoffs_close(cutoffs);
	return version;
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
