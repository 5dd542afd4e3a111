/*
 * Changes of type whose outcome depends on a time zone.
 *
 * A migration casts the source's values in its session's zone, so every stored copy of them must be
 * cast in that one too.  A flow computes in the zone of its definition, which may be another.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "pgtime.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/dataset.h"
#include "catalog/quarantine.h"
#include "catalog/source.h"
#include "define/zone.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/role.h"
#include "util/value.h"
#include "util/walk.h"

/* TIMESTAMPTZOID for a type of instants, TIMESTAMPOID for one of local times; else InvalidOid. */
static Oid
time_kind(Oid type)
{
	Oid element = get_base_element_type(type);

	type = getBaseType(OidIsValid(element) ? element : type);
	if (type == DATEOID)
		return TIMESTAMPOID;
	return type == TIMESTAMPOID || type == TIMESTAMPTZOID ? type : InvalidOid;
}

bool
zone_decides_cast(Oid from, Oid to)
{
	return OidIsValid(time_kind(from)) && OidIsValid(time_kind(to)) &&
		   time_kind(from) != time_kind(to);
}

/* It is the first of the stored settings. */
const char *
zone_of_flow(const Flow *flow)
{
	return strchr(linitial(flow->settings), '=') + 1;
}

/* Are they one zone, or two names for one fixed offset, as UTC and Etc/UTC are? */
bool
zones_agree(const char *a, const char *b)
{
	const pg_tz *first = pg_tzset(a);
	const pg_tz *second = pg_tzset(b);
	long offsets[2];

	return first != NULL && second != NULL &&
		   (first == second ||
			(pg_get_timezone_offset(first, &offsets[0]) &&
			 pg_get_timezone_offset(second, &offsets[1]) && offsets[0] == offsets[1]));
}

/* List the time_kind() of each column that is computed with, rather than passed on as it is. */
static bool
find_operands(Node *node, List **kinds)
{
	if (node == NULL || (IsA(node, TargetEntry) && IsA(((TargetEntry *) node)->expr, Var)))
		return false;
	if (IsA(node, Var) && OidIsValid(time_kind(((Var *) node)->vartype)))
		*kinds = lappend_oid(*kinds, time_kind(((Var *) node)->vartype));
	return expression_tree_walker(node, find_operands, kinds);
}

static List *
operand_kinds(Query *query)
{
	List *kinds = NIL;

	foreach_node(Query, level, query_levels(query))
		(void) find_operands(flatten_group_exprs(NULL, level, (Node *) level->targetList), &kinds);
	return kinds;
}

/* Does a query that was bound again compute with instants where it had local times, or the reverse?
 */
bool
zone_changes_computation(Query *old, Query *new)
{
	return !equal(operand_kinds(old), operand_kinds(new));
}

static void
spell_with_offset(void *cell)
{
	char *text = lfirst((ListCell *) cell);
	Oid type = *text == '{' || *text == '[' ? TIMESTAMPTZARRAYOID : TIMESTAMPTZOID;

	lfirst((ListCell *) cell) = value_to_text(value_from_text(text, type, -1), type);
}

/* A text that is no time was set aside under an earlier type, and stays as it is. */
static void
restate_field(Quarantined *row, int index, const void *arg)
{
	if (list_nth(row->values, index) != NULL)
		(void) attempt(spell_with_offset, list_nth_cell(row->values, index));
}

/*
 * Quarantine keeps values as text, which a replay reads in the flow's zone.  So for a column that
 * is cast in the present one, write them as local times with their offsets: that suits either type.
 */
void
zone_follow_in_quarantine(Oid relid, const char *column)
{
	const Dataset *dataset = dataset_by_relid(relid);
	const Source *source = source_by_relid(relid);
	int guc_level = NewGUCNestLevel();
	List *ids = NIL;

	guc_use_portable_styles();
	if (dataset != NULL)
		quarantine_edit_field(dataset->id, 0, column, restate_field, NULL);
	foreach_ptr(Reader, reader, source ? reader_list_of_source(source->id) : NIL)
		ids = list_append_unique_int(ids, reader->dataset_id);
	foreach_int(id, ids)
		quarantine_edit_field(id, source->id, column, restate_field, NULL);
	AtEOXact_GUC(false, guc_level);
}
