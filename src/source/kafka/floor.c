/*
 * Starting a topic's ranks above those that its flow's target holds.
 *
 * The "floor" is the lowest rank (see rank.c) that a new message may get.  The catalog usually
 * knows the highest ranks that a flow has given.  It does not if the topic takes the place of
 * another, or if version 0.1.0 gave them, whose offsets and positions went back with the topic's.
 * Then the target is read, once.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "cdc/effect.h"
#include "cdc/ledger.h"
#include "cdc/options.h"
#include "source/kafka/floor.h"
#include "source/kafka/rank.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

typedef enum RankKind
{
	RANK_NONE,
	RANK_SEQ,
	RANK_POSITION,
	RANK_KINDS
} RankKind;

static RankKind
kind_of_name(const char *name)
{
	if (strcmp(name, "_seq") == 0 || strcmp(name, "_offset") == 0)
		return RANK_SEQ;
	return strcmp(name, "_source_position") == 0 ? RANK_POSITION : RANK_NONE;
}

/* Which rank an output of the query is, under whatever name. */
static RankKind
kind_of_output(Query *query, const TargetEntry *output)
{
	const Var *var = (Var *) output->expr;
	const RangeTblEntry *rte;
	const KafkaCall *call;

	if (!IsA(var, Var) || var->varlevelsup != 0 || var->varattno <= 0)
		return kind_of_name(output->resname);
	rte = rt_fetch(var->varno, query->rtable);
	if (rte->rtekind == RTE_SUBQUERY)
		return kind_of_output(rte->subquery,
							  get_tle_by_resno(rte->subquery->targetList, var->varattno));
	call = kafka_call_of_entry(query, var->varno);
	return kind_of_name(call ? NameStr(TupleDescAttr(call->desc, var->varattno - 1)->attname) :
							   output->resname);
}

static void
take_highest(TupleTableSlot *row, void *arg)
{
	int64 *floor = arg;
	bool is_null;
	int64 highest = DatumGetInt64(slot_getattr(row, 1, &is_null));

	if (!is_null)
		*floor = Max(*floor, Min(highest, MAX_LOG_POSITION) + 1);
}

/* Raise the floor above a column's values, if the table has such a column of integers. */
static void
raise_above_column(Oid relid, const char *column, const char *where, int64 *floor)
{
	TupleDesc desc = OidIsValid(relid) ? relation_columns(relid) : NULL;
	int index = desc ? column_index(desc, column) : -1;
	Oid type = index >= 0 ? TupleDescAttr(desc, index)->atttypid : InvalidOid;

	if (type == INT8OID || type == INT4OID)
		(void) query_run_sql(psprintf("SELECT pg_catalog.max(%s)::pg_catalog.int8 FROM %s %s",
									  quote_identifier(column), relation_name(relid), where),
							 NULL, (RowSink){take_highest, floor});
}

/* Raise the floor above the first part of every sequence that a keyed target has stored. */
static void
raise_above_sequences(const Dataset *dataset, int64 *floor)
{
	foreach_ptr(char, name, ledger_table_names(dataset))
		raise_above_column(internal_relation(name), "sequence_1", "", floor);
	if (dataset->has_history)
	{
		raise_above_column(dataset->relid, START_COLUMN, "", floor);
		raise_above_column(dataset->relid, END_COLUMN, "", floor);
	}
}

/* Which rank a keyed flow's sequence starts with. */
static RankKind
kind_of_sequence(const FlowPlan *plan, const KafkaCall *call)
{
	TupleDesc result = query_result_desc(plan->query);
	Node *first = linitial(options_load_expressions(plan->flow, result).sequence);
	const char *name;

	if (!IsA(first, Var))
		return RANK_NONE;
	name = linitial(options_sequence_reads(list_make1(first), result));
	if (column_index(result, name) >= 0)
		return kind_of_output(plan->query,
							  list_nth(query_outputs(plan->query), column_index(result, name)));

	/* It has the stream's own order. */
	return strcmp(name, POSITION_COLUMN) == 0 && call->message.is_debezium ? RANK_POSITION :
																			 RANK_SEQ;
}

/* A table that only gains rows does not rank those of topics that it reads side by side. */
static const char *
rows_of_topic(const FlowOffsets *flow_offsets)
{
	TupleDesc table = relation_columns(flow_offsets->dataset->relid);

	if (flow_offsets->dataset->kind == DATASET_KEYED || column_index(table, "_topic") < 0 ||
		flow_offsets_follows_other_input(flow_offsets))
		return "";
	return psprintf("WHERE _topic::pg_catalog.text OPERATOR(pg_catalog.=) %s",
					quote_literal_cstr(flow_offsets->topic->name));
}

/* Make new ranks exceed the target's.  The caller acts as the owner, and saves the offsets. */
void
floor_raise(FlowOffsets *flow_offsets, const FlowPlan *plan)
{
	const Dataset *dataset = flow_offsets->dataset;
	int64 floors[RANK_KINDS] = {0};

	foreach_node(TargetEntry, output, query_outputs(plan->query))
	{
		RankKind kind = kind_of_output(plan->query, output);

		if (kind != RANK_NONE)
			raise_above_column(dataset->relid, output->resname, rows_of_topic(flow_offsets),
							   &floors[kind]);
	}
	if (dataset->kind == DATASET_KEYED)
	{
		RankKind kind = kind_of_sequence(plan, flow_offsets->call);

		if (kind != RANK_NONE)
			raise_above_sequences(dataset, &floors[kind]);
	}
	rank_start_above(flow_offsets, floors[RANK_SEQ], floors[RANK_POSITION]);
	flow_offsets->topic->needs_floor = false;
	flow_offsets->is_changed = true;
}
