/*
 * A target of apply_changes: whether a drafted flow fits it, and what follows from its flows.
 *
 * The keys, the type of the sequence, the SCD type and the tracked columns belong to the target,
 * and so hold for all of its flows.  The other options belong to each flow.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "cdc/ledger.h"
#include "cdc/options.h"
#include "cdc/reading.h"
#include "cdc/snapshot_version.h"
#include "define/columns.h"
#include "define/keyed.h"
#include "define/seeding.h"
#include "define/widen.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/walk.h"
#include "write/expressions.h"

/* Can a part of a sequence be stored as this type, with its order kept? */
bool
keyed_term_fits(Node *term, Oid type, bool is_clock)
{
	Oid given = exprType(term);

	if (is_clock || type == FLOAT4OID || type == FLOAT8OID)
		return getBaseType(type) == getBaseType(given);
	return can_coerce_type(1, &given, &type, COERCION_IMPLICIT);
}

/* Does it need a wider type than the stored one, in which all that is stored keeps its order? */
bool
keyed_term_widens(Node *term, Form_pg_attribute stored)
{
	int32 typmod = exprTypmod(term);
	Oid type = getBaseTypeAndTypmod(exprType(term), &typmod);

	return type_widens(stored->atttypid, stored->atttypmod, type, typmod) &&
		   !type_widens(type, typmod, stored->atttypid, stored->atttypmod);
}

/* The expressions of a stored flow's sequence, or that of its snapshots' version. */
List *
keyed_sequence_of(const Flow *flow)
{
	if (flow->kind == FLOW_SNAPSHOT)
		return list_make1(
			snapshot_version_expression(flow->terms ? definition_load(flow->terms) : NULL));
	return options_load_expressions(flow, query_result_desc(definition_load(flow->definition)))
		.sequence;
}

static bool
sequence_fits(const KeyedDraft *draft, const Dataset *dataset)
{
	TupleDesc stored = ledger_sequence_desc(dataset);
	bool fits = list_length(draft->sequence) == stored->natts;

	for (int i = 0; fits && i < stored->natts; i++)
	{
		Node *term = list_nth(draft->sequence, i);

		fits = keyed_term_fits(term, TupleDescAttr(stored, i)->atttypid, draft->terms == NULL) ||
			   (draft->terms != NULL && keyed_term_widens(term, TupleDescAttr(stored, i)));
	}
	return fits;
}

bool
keyed_keeps_primary_key(const KeyedDraft *draft, const Dataset *dataset)
{
	return strings_same_set(draft->keys, dataset->keys) &&
		   draft->has_history == dataset->has_history;
}

/* What the draft would change that all flows of the target share, as a phrase; or NULL. */
char *
keyed_describe_misfit(const KeyedDraft *draft, const Dataset *dataset)
{
	if (dataset->keys == NIL)
		return NULL;
	if (!strings_same_set(draft->keys, dataset->keys))
		return "change its keys";
	if (draft->has_history != dataset->has_history)
		return "change its SCD type";
	if (!ledger_is_started(dataset) && relation_is_empty(dataset->relid))
		return NULL;
	if (!sequence_fits(draft, dataset))
		return "change the type of its sequence";
	return NULL;
}

/*
 * Are all of the target's other flows seeds, which can take the type of the draft's sequence?  Then
 * starting afresh makes the draft fit.
 */
bool
keyed_outranks_seeds(const KeyedDraft *draft, const Dataset *dataset, List *other_flows)
{
	if (!keyed_keeps_primary_key(draft, dataset) || !seeding_has_only_seeds(other_flows))
		return false;
	foreach_ptr(Flow, seed, other_flows)
	{
		TupleDesc source = query_result_desc(definition_load(seed->definition));
		List *sequence = options_load_expressions(seed, source).sequence;

		if (seed->sequence_by == NULL)
			continue;
		if (list_length(sequence) != list_length(draft->sequence))
			return false;
		foreach_ptr(Node, term, sequence)
		{
			if (!keyed_term_fits(
					term, exprType(list_nth(draft->sequence, foreach_current_index(term))), false))
				return false;
		}
	}
	return true;
}

/* Can the draft's sequence be compared with those that the old flow has stored? */
static bool
keeps_order(const KeyedDraft *draft, const Flow *old_flow, TupleDesc source)
{
	/* A message's _seq is above every _offset that its key has had. */
	if (draft->order != ORDER_OTHER && draft->old_order != ORDER_OTHER)
		return draft->order == draft->old_order ||
			   (draft->order == ORDER_SEQ && draft->old_order == ORDER_OFFSET);

	/* An unchanged sequence_by keeps its order; keyed_describe_misfit() has checked the types. */
	if (old_flow->sequence_by != NULL && string_equal(old_flow->sequence_by, draft->sequence_by))
		return true;
	return equal(options_load_expressions(old_flow, source).sequence,
				 options_bind_expressions(draft->terms, source).sequence);
}

/* Anything that would make what is stored useless, as a phrase; or NULL. */
char *
keyed_describe_loss(const KeyedDraft *draft, const Dataset *dataset, const Flow *old_flow,
					const Query *query)
{
	char *misfit;

	if (ledger_is_started(dataset) && ledger_takes_events(dataset) != draft->takes_events)
		return draft->takes_events ? "have it take events instead of snapshots" :
									 "have it take snapshots instead of events";
	misfit = keyed_describe_misfit(draft, dataset);
	if (misfit != NULL)
		return misfit;

	if (draft->has_positions && seeding_hides_messages(dataset))
		return "put its messages before a seed, whose sequence goes above 0";

	/* A cascade can take a column. */
	foreach_ptr(char, name, dataset->value_columns)
	{
		if (get_attnum(dataset->relid, name) == InvalidAttrNumber)
			return psprintf("drop column \"%s\"", name);
	}
	if (draft->takes_events && old_flow != NULL && dataset->last_refresh != 0 &&
		!keeps_order(draft, old_flow, query_result_desc(query)))
		return "change what its events are ordered by";
	return NULL;
}

/* The types that a sequence is stored as, unless the columns of a history say otherwise. */
static TupleDesc
sequence_desc(List *sequence)
{
	TupleDesc desc = ExecTypeFromExprList(sequence);

	for (int i = 0; i < desc->natts; i++)
	{
		TupleDescAttr(desc, i)->atttypid = getBaseType(TupleDescAttr(desc, i)->atttypid);
		TupleDescAttr(desc, i)->atttypmod = -1;
	}
	return desc;
}

/* The two Columns of a history's period, or NIL.  There is no draft if no flow is being defined. */
List *
keyed_period_columns(const KeyedDraft *draft, const Dataset *dataset, bool starts_afresh)
{
	TupleDesc table = relation_columns(dataset->relid);
	int start = column_index(table, START_COLUMN);
	TupleDesc period = CreateTemplateTupleDesc(2);
	Form_pg_attribute type;

	if (!(draft ? draft->has_history : dataset->has_history) || (draft == NULL && start < 0))
		return NIL;

	/* A history that keeps its rows also keeps the type of its period. */
	if (draft == NULL || (dataset->has_history && !starts_afresh && start >= 0))
		type = TupleDescAttr(table, start);
	else
		type = TupleDescAttr(sequence_desc(draft->sequence), 0);
	column_copy(period, 0, START_COLUMN, type);
	column_copy(period, 1, END_COLUMN, type);
	return list_make2(column_from_attribute(TupleDescAttr(period, 0)),
					  column_from_attribute(TupleDescAttr(period, 1)));
}

/* Set the lists of tracked columns, once the table has them.  Returns whether they have changed. */
bool
keyed_set_tracking(const Request *request, Dataset *dataset)
{
	TupleDesc table = relation_columns(dataset->relid);
	List *track = request->sets_track_lists ? request->track_list : dataset->track_list;
	List *except =
		request->sets_track_lists ? request->track_except_list : dataset->track_except_list;
	bool is_changed;

	if (!dataset->has_history)
		track = except = NIL;
	track = columns_resolve(track, table, "track_history_column_list");

	/* Saying that a column which is not kept is not tracked either does no harm. */
	if (except != NIL)
	{
		foreach_ptr(Flow, flow, flow_list(dataset->id))
			table = columns_merge(table, query_result_desc(definition_load(flow->definition)));
	}
	except = columns_resolve_except(except, dataset->track_except_list, table,
									"track_history_except_column_list");

	is_changed = !strings_equal(track, dataset->track_list) ||
				 !strings_equal(except, dataset->track_except_list);
	dataset->track_list = track;
	dataset->track_except_list = except;
	return is_changed;
}

static void
take_period_type(const Dataset *dataset, TupleDesc sequence, Node *first, bool is_clock)
{
	TupleDesc table = relation_columns(dataset->relid);
	Form_pg_attribute start = TupleDescAttr(table, column_index(table, START_COLUMN));
	Form_pg_attribute end = TupleDescAttr(table, column_index(table, END_COLUMN));

	if (!column_has_type(column_from_attribute(start), end) ||
		!keyed_term_fits(first, start->atttypid, is_clock) ||
		(start->atttypmod >= 0 && start->atttypmod != exprTypmod(first)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("columns \"%s\" and \"%s\" of %s must both be of type %s", START_COLUMN,
					   END_COLUMN, dataset->name, format_type_be(exprType(first))),
				errhint("Declare them with the type of the sequence, or leave them out."));
	column_copy(sequence, 0, NULL, start);
}

static void
start_ledger(Dataset *dataset, const Flow *flow)
{
	TupleDesc source = query_result_desc(definition_load(flow->definition));
	bool takes_events = flow->kind != FLOW_SNAPSHOT;
	List *terms = keyed_sequence_of(flow);
	TupleDesc sequence = sequence_desc(terms);

	dataset->sequence_columns = takes_events && !dataset->has_history ?
									options_kept_sequence(dataset, flow, source, terms) :
									NIL;
	if (dataset->has_history)
		take_period_type(dataset, sequence, linitial(terms), flow->terms == NULL);
	ledger_start(dataset, sequence, takes_events);
}

/*
 * The columns whose change starts a version.  By default those are all values, but for the ones
 * that the sequence reads or that say where a row came from.
 */
static List *
tracked_columns(const Dataset *dataset, List *flows, List *sequence_reads)
{
	List *tracked = NIL;

	if (!dataset->has_history)
		return NIL;
	foreach_ptr(char, name, dataset->value_columns)
	{
		bool is_tracked;

		if (dataset->track_list != NIL)
			is_tracked = strings_contain(dataset->track_list, name);
		else
			is_tracked = !strings_contain(dataset->track_except_list, name) &&
						 !strings_contain(sequence_reads, name) &&
						 !reading_is_origin_column(flows, name);
		if (is_tracked)
			tracked = lappend(tracked, name);
	}
	return tracked;
}

/*
 * Set each flow's is_exact.  An exact mirror that is redefined deletes the rows that its new query
 * does not give.  It must not do so once its target may hold a row from elsewhere, such as a
 * dropped flow.
 */
static void
settle_exactness(const Dataset *dataset, List *flows)
{
	foreach_ptr(Flow, flow, flows)
	{
		bool is_exact = list_length(flows) == 1 && reading_is_plain_mirror(flow) &&
						(flow->is_exact || relation_is_empty(dataset->relid));

		if (is_exact == flow->is_exact)
			continue;
		flow->is_exact = is_exact;
		flow->must_reread &= is_exact;
		flow_save(flow);
	}
}

/* Bring what follows from the target's flows up to date, once they are stored and fit its table. */
void
keyed_settle(Dataset *dataset)
{
	List *flows = flow_list(dataset->id);
	int old_count = list_length(dataset->value_columns);
	List *sequence_reads = NIL;

	if (flows == NIL)
		return;
	foreach_ptr(Flow, flow, flows)
	{
		TupleDesc source = query_result_desc(definition_load(flow->definition));

		foreach_ptr(char, name, column_names(options_kept_desc(flow, source)))
		{
			if (!strings_contain(dataset->keys, name))
				dataset->value_columns = strings_add(dataset->value_columns, name);
		}
		if (flow->kind != FLOW_SNAPSHOT)
			sequence_reads = list_concat(
				sequence_reads,
				options_sequence_reads(options_load_expressions(flow, source).sequence, source));
		else if (flow->terms != NULL)
			sequence_reads = snapshot_version_reads(definition_load(flow->terms), source);
	}
	dataset->tracked_columns = tracked_columns(dataset, flows, sequence_reads);
	settle_exactness(dataset, flows);

	if (!ledger_is_started(dataset) && relation_is_empty(dataset->relid))
		start_ledger(dataset, seeding_leading_flow(flows));
	else if (list_length(dataset->value_columns) > old_count)
		ledger_add_values(dataset, old_count);
}

/*
 * The target's only flow has turned to CHANGES of another table.  Have its next refresh compare the
 * target with that table.
 */
void
keyed_follow_swap(const Dataset *dataset)
{
	Flow *flow = linitial(flow_list(dataset->id));

	flow->is_exact = reading_is_plain_mirror(flow);
	flow->must_reread = true;
	flow_save(flow);
}
