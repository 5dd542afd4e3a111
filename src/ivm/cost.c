/*
 * Whether rebuilding a view is cheaper than working from its changes.
 *
 * A rebuild is taken to cost what the last one did, in proportion to its sources' rows, and a
 * change what changes did before.  Besides that, and before anything has been timed, there is a
 * rule of thumb: an updated or deleted row has to be netted and taken back out, which costs several
 * times what reading it again would.
 */
#include "postgres.h"

#include "capture/cursor.h"
#include "capture/member.h"
#include "ivm/cost.h"
#include "util/compat.h"
#include "util/relation.h"

/* Fewer changes than this are quick however small the tables are. */
#define FEW_CHANGES 20000

/* With fewer rows than this, a timing shows mostly fixed costs. */
#define FEW_TO_TIME 10000

#define REBUILD_SHARE 0.2

/* A changed row costs less the more there are, so timings would rule out too much below this. */
#define SMALL_SHARE 0.05

/* Timings vary, so a rebuild has to promise a clear gain, of at least some milliseconds. */
#define CLEAR_GAIN 1.5
#define CLEAR_GAIN_MS 100

static double
source_rows(List *cursors)
{
	double rows = 0;

	foreach_ptr(Cursor, cursor, cursors)
	{
		foreach_oid(member, member_list(cursor->relid))
			rows += relation_estimate_rows(member);
	}
	return rows;
}

static int64
count_changes(List *cursors, bool with_inserts)
{
	int64 changes = 0;

	foreach_ptr(Cursor, cursor, cursors)
		changes +=
			backlog_rows(&cursor->backlog) - (with_inserts ? 0 : cursor->backlog.counts.inserts);
	return changes;
}

CostVerdict
cost_choose(Dataset *dataset, List *cursors)
{
	int64 changes = count_changes(cursors, true);
	int64 removals = count_changes(cursors, false);
	double rows = changes < FEW_CHANGES ? 0 : source_rows(cursors);
	double rebuild_ms = rows * dataset->rebuild_row_ms;
	double changes_ms = (double) changes * dataset->change_ms;
	CostVerdict choice = {false, NULL};

	if (changes < FEW_CHANGES)
		return choice;
	if (removals >= FEW_CHANGES && (double) removals >= rows * REBUILD_SHARE)
		return (CostVerdict){true, psprintf("cheaper than " INT64_FORMAT
											" updates and deletes in about %.0f rows",
											removals, rows)};
	if (rebuild_ms == 0 || changes_ms == 0 || (double) changes < rows * SMALL_SHARE)
		return (CostVerdict){false,
							 psprintf(INT64_FORMAT " changes in about %.0f rows", changes, rows)};

	choice.rebuilds = changes_ms > Max(rebuild_ms * CLEAR_GAIN, rebuild_ms + CLEAR_GAIN_MS);
	choice.reason = psprintf("by past timings, " INT64_FORMAT " changes take about %.0f ms, and a "
							 "rebuild from about %.0f rows takes %.0f ms",
							 changes, changes_ms, rows, rebuild_ms);

	/* Else one slow refresh would rule out ever timing another. */
	if (choice.rebuilds)
		dataset->change_ms *= 0.8;
	return choice;
}

void
cost_note_rebuild(Dataset *dataset, List *cursors, int64 microseconds)
{
	double rows = source_rows(cursors);

	dataset->rebuild_row_ms = rows < FEW_TO_TIME ? 0 : (double) microseconds / 1000 / rows;
}

void
cost_note_changes(Dataset *dataset, List *cursors, int64 microseconds)
{
	int64 changes = count_changes(cursors, true);
	double each = (double) microseconds / 1000 / (double) Max(changes, 1);

	if (changes >= FEW_TO_TIME)
		dataset->change_ms = dataset->change_ms == 0 ? each : (dataset->change_ms + each) / 2;
}
