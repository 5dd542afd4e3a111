/*
 * Whether rebuilding a view is cheaper than working from its changes.
 *
 * The cost of a change cannot be foreseen: one row may meet a million.  So the policy auto tries,
 * with a budget of a little less than the last rebuild took, and rebuilds if that runs out.  Both
 * together then take less than twice a rebuild.  Two kinds of change are not even tried: one that
 * updates or deletes much of the sources, and one like those that have lately run out of time.
 */
#include "postgres.h"

#include "capture/cursor.h"
#include "capture/member.h"
#include "ivm/cost.h"
#include "util/compat.h"
#include "util/relation.h"

/* Fewer changes than this are mostly tried, and are not worth a word in the reason. */
#define FEW_CHANGES 20000

/* Taking a row back out costs several times what reading it again would. */
#define REBUILD_SHARE 0.2

/* A small view with a slow rebuild is rebuilt for fewer changes, if they are to most of its rows.
 */
#define SLOW_REBUILD_MS 50
#define FEWEST_CHANGES 1000
#define MOST_ROWS 0.5

/* With fewer rows than this, a timing shows mostly fixed costs, and does not scale. */
#define FEW_TO_TIME 10000

/* What a rebuild is taken to cost for each source row, until one of that size has been timed. */
#define UNTIMED_ROW_MS 0.01

#define BUDGET_SHARE 0.8

/* After so many overruns in a row, only every so many of the like changes is tried. */
#define OVERRUNS_TO_LEARN 2
#define RETRY_EVERY 8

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

/* A bit for each source that has changes.  In a very wide view, some sources share a bit. */
static int64
changed_sources(List *cursors)
{
	int64 sources = 0;

	foreach_ptr(Cursor, cursor, cursors)
	{
		if (backlog_rows(&cursor->backlog) > 0)
			sources |= INT64CONST(1) << (foreach_current_index(cursor) % 63);
	}
	return sources;
}

/* Is this change at least half as large as the last that overran, and in all of its sources? */
static bool
is_like_overrun(const Dataset *dataset, List *cursors)
{
	return count_changes(cursors, true) * 2 >= dataset->overrun_changes &&
		   (dataset->overrun_sources & ~changed_sources(cursors)) == 0;
}

static bool
removes_much(const Dataset *dataset, List *cursors, int64 removals)
{
	if (removals >= FEW_CHANGES)
		return (double) removals >= source_rows(cursors) * REBUILD_SHARE;
	return removals >= FEWEST_CHANGES && dataset->rebuild_ms >= SLOW_REBUILD_MS &&
		   (double) removals >= source_rows(cursors) * MOST_ROWS;
}

/* Why the view is to be rebuilt with no attempt to work from the changes; or NULL. */
char *
cost_why_rebuild(Dataset *dataset, List *cursors)
{
	int64 removals = count_changes(cursors, false);

	if (removes_much(dataset, cursors, removals))
		return psprintf("cheaper than " INT64_FORMAT " updates and deletes in about %.0f rows",
						removals, source_rows(cursors));

	if (dataset->overruns < OVERRUNS_TO_LEARN || !is_like_overrun(dataset, cursors))
		return NULL;

	/* Count this change too, and now and then try one again, in case things have changed. */
	dataset->overruns++;
	if (dataset->overruns % RETRY_EVERY == 0)
	{
		dataset->overruns = OVERRUNS_TO_LEARN - 1;
		return NULL;
	}
	return psprintf("working from " INT64_FORMAT " changes has lately taken longer than a rebuild",
					dataset->overrun_changes);
}

/* The size of a change that was large enough for a rebuild to be thought of; or NULL. */
char *
cost_describe_change(List *cursors)
{
	int64 changes = count_changes(cursors, true);

	if (changes < FEW_CHANGES)
		return NULL;
	return psprintf(INT64_FORMAT " changes in about %.0f rows", changes, source_rows(cursors));
}

/*
 * Return how long an attempt to work from the changes may take before the view is rebuilt instead.
 */
double
cost_budget_ms(const Dataset *dataset, List *cursors)
{
	double rows = source_rows(cursors);

	if (rows < FEW_TO_TIME)
		return dataset->rebuild_ms * BUDGET_SHARE;
	if (dataset->rebuild_row_ms > 0)
		return rows * dataset->rebuild_row_ms * BUDGET_SHARE;
	return Max(dataset->rebuild_ms, rows * UNTIMED_ROW_MS) * BUDGET_SHARE;
}

void
cost_note_overrun(Dataset *dataset, List *cursors)
{
	dataset->overruns++;
	dataset->overrun_changes = count_changes(cursors, true);
	dataset->overrun_sources = changed_sources(cursors);
}

/*
 * Forget past overruns.  Once they have been learned, only the success of a like change does that.
 */
void
cost_note_success(Dataset *dataset, List *cursors)
{
	if (dataset->overruns < OVERRUNS_TO_LEARN || is_like_overrun(dataset, cursors))
		dataset->overruns = 0;
}

void
cost_note_rebuild(Dataset *dataset, List *cursors, int64 microseconds)
{
	double rows = source_rows(cursors);

	dataset->rebuild_ms = (double) microseconds / 1000;
	dataset->rebuild_row_ms = rows < FEW_TO_TIME ? 0 : dataset->rebuild_ms / rows;
}
