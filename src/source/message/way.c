/*
 * Trying a message on a query without running the query.
 *
 * A delete has nothing but its key, and an update may lack some values, so neither can simply be
 * given to the query.  A trace has the query's filters and results as expressions over the message,
 * and here we run those of them that the message can answer.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "source/message/way.h"
#include "util/compat.h"

static Way *
create_way(const MessageStream *stream, const Trace *trace, TupleDesc result)
{
	Way *self = palloc0(sizeof(Way));

	self->stream = stream;
	self->trace = trace;
	self->result = result;
	self->context = CreateStandaloneExprContext();
	self->is_decided = !trace->is_joined;
	foreach_ptr(Node, filter, trace->filters)
	{
		Condition *condition = palloc(sizeof(Condition));

		*condition = (Condition){filter, trace_columns(trace, filter)};
		if (trace_is_known(filter))
			condition->state = ExecInitExpr(expression_planner((Expr *) filter), NULL);
		else
			self->is_decided = false;
		self->conditions = lappend(self->conditions, condition);
	}
	self->output_columns = palloc(sizeof(Bitmapset *) * result->natts);
	foreach_ptr(Node, output, trace->outputs)
		self->output_columns[foreach_current_index(output)] = trace_columns(trace, output);
	return self;
}

/* A Way for each of the stream's traces, given the columns of the query's result. */
List *
ways_create(const MessageStream *stream, TupleDesc result)
{
	List *ways = NIL;

	foreach_ptr(Trace, trace, stream->traces)
		ways = lappend(ways, create_way(stream, trace, result));
	return ways;
}

/* The stream's columns that these columns of the result depend on. */
Bitmapset *
way_columns(const Way *way, const Bitmapset *outputs)
{
	Bitmapset *columns = NULL;

	for (int i = -1; (i = bms_next_member(outputs, i)) >= 0;)
		columns = bms_add_members(columns, way->output_columns[i]);
	return columns;
}

/* Of two messages that agree on these columns, might one give a row and the other none? */
bool
way_may_drop(const Way *way, const Bitmapset *constant)
{
	foreach_ptr(Condition, condition, way->conditions)
	{
		if (!bms_is_subset(condition->columns, constant))
			return true;
	}
	return !way->is_decided;
}

static bool
fails(const Way *way, const Condition *condition, TupleTableSlot *row, bool null_fails)
{
	bool is_null;
	Datum value;

	ResetExprContext(way->context);
	way->context->ecxt_scantuple = row;
	value = ExecEvalExprSwitchContext(condition->state, way->context, &is_null);
	return is_null ? null_fails : !DatumGetBool(value);
}

/* Is the message sure to give no row, whatever values its unchanged columns have? */
bool
way_rejects(const Way *way, TupleTableSlot *row, const Bitmapset *unchanged)
{
	foreach_ptr(Condition, condition, way->conditions)
	{
		if (condition->state != NULL && !way_misreads(way, condition->columns, unchanged) &&
			fails(way, condition, row, true))
			return true;
	}
	return false;
}

/* Does the message fail a condition that depends on nothing but these columns? */
bool
way_excludes(const Way *way, TupleTableSlot *row, const Bitmapset *columns, bool null_excludes)
{
	foreach_ptr(Condition, condition, way->conditions)
	{
		if (condition->state != NULL && bms_is_subset(condition->columns, columns) &&
			fails(way, condition, row, null_excludes))
			return true;
	}
	return false;
}

/* Computes those of the given columns of the result that are known, and nulls for the rest. */
ProjectionInfo *
way_projection(const Way *way, const Bitmapset *outputs)
{
	List *targets = NIL;

	foreach_ptr(Node, output, way->trace->outputs)
	{
		int i = foreach_current_index(output);
		Expr *value = (Expr *) makeNullConst(exprType(output), -1, InvalidOid);

		if (bms_is_member(i, outputs) && trace_is_known(output))
			value = expression_planner((Expr *) output);
		targets = lappend(targets, makeTargetEntry(value, (AttrNumber) (i + 1), NULL, false));
	}
	return ExecBuildProjectionInfo(
		targets, way->context, MakeSingleTupleTableSlot(way->result, &TTSOpsVirtual), NULL, NULL);
}

/* The result lasts as long as the row does, and until the way is next used. */
TupleTableSlot *
way_project(const Way *way, ProjectionInfo *projection, TupleTableSlot *row)
{
	ResetExprContext(way->context);
	way->context->ecxt_scantuple = row;
	return ExecProject(projection);
}
