/*
 * Whether rebuilding a view is cheaper than working from its changes.
 *
 * An inserted row costs much the same either way.  An updated or deleted one has to be netted and
 * taken back out, which costs several times what reading it again would.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/plancat.h"
#include "utils/rel.h"

#include "capture/cursor.h"
#include "capture/member.h"
#include "ivm/cost.h"
#include "util/compat.h"

/* Fewer changes than this are quick however small the tables are. */
#define FEW_CHANGES 20000

#define REBUILD_SHARE 0.25

/* The planner's estimate, which follows a table's growth since it was last analyzed. */
static double
estimate_rows(Oid root)
{
	double total = 0;

	foreach_oid(member, member_list(root))
	{
		Relation table = table_open(member, AccessShareLock);
		BlockNumber pages;
		double rows = 0;
		double all_visible;

		if (table->rd_rel->relkind == RELKIND_RELATION)
			estimate_rel_size(table, NULL, &pages, &rows, &all_visible);
		table_close(table, AccessShareLock);
		total += rows;
	}
	return total;
}

/* The reason, with its numbers; or NULL if the changes are the cheaper way. */
char *
cost_why_rebuild(List *cursors)
{
	int64 changes = 0;
	double rows = 0;

	foreach_ptr(Cursor, cursor, cursors)
		changes += backlog_rows(&cursor->backlog) - cursor->backlog.counts.inserts;
	if (changes < FEW_CHANGES)
		return NULL;
	foreach_ptr(Cursor, cursor, cursors)
		rows += estimate_rows(cursor->relid);
	if (changes < rows * REBUILD_SHARE)
		return NULL;
	return psprintf("cheaper than " INT64_FORMAT " updates and deletes in about %.0f rows", changes,
					rows);
}
