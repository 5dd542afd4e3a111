/*
 * Giving up a recursion that may have no end.
 *
 * EXISTS, IN, ANY and ALL stop reading at the first row that decides them, so a query can end
 * though its recursion does not, as on a cycle in the data.  A step computes all rows, and nothing
 * tells beforehand whether they end.  So a step with such a reader fails once it is far deeper or
 * larger than its sources suggest.  As after any failure of a step, the plain query then has the
 * last word.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "capture/member.h"
#include "capture/readers.h"
#include "ivm/rules/runaway.h"
#include "util/compat.h"
#include "util/relation.h"

/* Each iteration may read a table whole, however few rows it gives. */
#define MAX_ITERATIONS 1000

/* The rows may take up so much, and so much more for each row of the view's sources. */
#define BASE_BYTES (32.0 * 1024 * 1024)
#define BYTES_PER_SOURCE_ROW 2048.0

#define ROW_OVERHEAD 64

typedef struct Guard
{
	const Step *step;
	double bytes_left;
	RowSink sink;
} Guard;

static void
check_row(TupleTableSlot *row, void *arg)
{
	Guard *guard = arg;
	const Step *step = guard->step;

	slot_getallattrs(row);
	guard->bytes_left -=
		ROW_OVERHEAD +
		(double) heap_compute_data_size(row->tts_tupleDescriptor, row->tts_values, row->tts_isnull);
	if (guard->bytes_left < 0 || (step->kind == STEP_RECURSIVE &&
								  DatumGetInt32(row->tts_values[step->iteration]) > MAX_ITERATIONS))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the recursion of step %d may end only by the subquery that reads it",
					   step->number + 1));
	guard->sink.put(row, guard->sink.arg);
}

/* A sink for a step's rows, which passes them on until they seem to be endless. */
RowSink
runaway_guard(const Pass *pass, const Step *step, RowSink sink)
{
	Guard *guard;

	if (!step->may_be_endless)
		return sink;
	guard = palloc(sizeof(Guard));
	*guard = (Guard){step, BASE_BYTES, sink};
	foreach_ptr(Demand, demand, pass->plan->demands)
	{
		foreach_oid(member, member_list(demand->relid))
			guard->bytes_left += BYTES_PER_SOURCE_ROW * relation_estimate_rows(member);
	}
	return (RowSink){check_row, guard, sink.only_collects};
}
