/*
 * The streams in a query.
 *
 * A streaming query is run on each batch of new rows alone, and its results are appended.  That
 * is right only if each result row comes from exactly one stream row, which is what we check.  A
 * query may also end in an aggregation, which totals/ takes off before the rest is run.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "capture/member.h"
#include "capture/readers.h"
#include "source/call/arguments.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

#define USE_A_VIEW "Use a materialized view, and read the table without STREAM or CHANGES."

typedef struct Search
{
	ParseState *state;
	List *streams;
	List *cte_names;		  /* of the WITH items that are streams */
	List *cte_entries;		  /* the references to WITH items that have been checked */
	const Query *aggregation; /* the level that may aggregate, or NULL */
} Search;

PG_FUNCTION_INFO_V1(dlt_stream_marker);

static Stream *find_in_query(Search *search, List *levels);

Datum
dlt_stream_marker(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream can only be read by a flow"));
	PG_RETURN_VOID();
}

static void
refuse(const Search *search, int location, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot %s", what),
			errhint(USE_A_VIEW), parser_errposition(search->state, location));
}

/* The call that makes an entry a stream, or a stream's marker; else NULL. */
static FuncExpr *
marker_call(const RangeTblEntry *rte)
{
	const SourceRoutine *source;
	FuncExpr *call;

	if (rte->rtekind != RTE_FUNCTION)
		return NULL;
	call = (FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr;
	source = sources_find_by_entry(rte);
	if (source != NULL)
		return source->call_is_stream == NULL || source->call_is_stream(call) ? call : NULL;
	if (list_length(rte->functions) != 1 || rte->funcordinality || !IsA(call, FuncExpr) ||
		(call->funcid != internal_function(STREAM_MARKER) &&
		 call->funcid != internal_function(QUARANTINE_MARKER) &&
		 call->funcid != internal_function(CHANGES_MARKER) &&
		 call->funcid != internal_function(OLD_ROWS_MARKER)))
		return NULL;
	return call;
}

/* Do two streams read one table in one way? */
static bool
have_same_rows(const Stream *a, const Stream *b)
{
	return !stream_is_call(a) && a->relid == b->relid && a->has_old_rows == b->has_old_rows &&
		   (a->mode == STREAM_CHANGES) == (b->mode == STREAM_CHANGES);
}

/* Give a new stream its number, and add it to those that have been found. */
static Stream *
add_stream(Search *search, Stream *new)
{
	new->number = 0;
	foreach_ptr(Stream, stream, search->streams)
	{
		if (have_same_rows(stream, new))
		{
			new->number = stream->number;
			break;
		}
		new->number += stream->source == new->source;
	}
	search->streams = lappend(search->streams, new);
	return new;
}

static Stream *
known_stream(const Search *search, const Query *level, int marker_index)
{
	foreach_ptr(Stream, stream, search->streams)
	{
		if (stream->level == level && stream->marker_index == marker_index)
			return stream;
	}
	return NULL;
}

/* Return the stream that a join of a table to a marker function stands for, or NULL. */
static Stream *
stream_of_join(Search *search, Query *level, const JoinExpr *join)
{
	RangeTblEntry *table;
	FuncExpr *call;
	Stream *stream;
	int marker_index;

	if (join->jointype != JOIN_INNER || join->quals != NULL || !IsA(join->larg, RangeTblRef) ||
		!IsA(join->rarg, RangeTblRef))
		return NULL;
	marker_index = ((RangeTblRef *) join->rarg)->rtindex;
	if ((call = marker_call(rt_fetch(marker_index, level->rtable))) == NULL || call->funcretset)
		return NULL;
	if ((stream = known_stream(search, level, marker_index)) != NULL)
		return stream;

	stream = palloc(sizeof(Stream));
	stream->level = level;
	stream->table_index = ((RangeTblRef *) join->larg)->rtindex;
	stream->marker_index = marker_index;
	stream->location = call->location;
	table = rt_fetch(stream->table_index, level->rtable);
	if (table->rtekind != RTE_RELATION || join->alias == NULL ||
		(call->args != NIL && !IsA(linitial(call->args), Const)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot stream \"%s\", which is not a table", table->eref->aliasname),
				errhint("Put STREAM on the table that it reads."),
				parser_errposition(search->state, call->location));
	stream->source = &table_source;
	stream->relid = table->relid;
	stream->has_old_rows = call->funcid == internal_function(OLD_ROWS_MARKER);
	stream->quarantines = call->funcid == internal_function(QUARANTINE_MARKER);
	if (call->args == NIL)
		stream->mode = STREAM_CHANGES;
	else if (DatumGetBool(linitial_node(Const, call->args)->constvalue))
		stream->mode = STREAM_SKIP_CHANGES;
	else
		stream->mode = STREAM_INSERTS;
	return add_stream(search, stream);
}

/* NULL unless the call is a stream. */
static Stream *
stream_of_call(Search *search, Query *level, int rtindex)
{
	const RangeTblEntry *rte = rt_fetch(rtindex, level->rtable);
	const FuncExpr *call = marker_call(rte);
	Stream *stream = known_stream(search, level, rtindex);

	if (call == NULL || stream != NULL)
		return stream;
	stream = palloc(sizeof(Stream));
	*stream = (Stream){.level = level,
					   .table_index = rtindex,
					   .marker_index = rtindex,
					   .location = call->location,
					   .source = sources_find_by_entry(rte),
					   .mode = STREAM_CALL,
					   .quarantines = call_quarantines(call)};
	return add_stream(search, stream);
}

static Stream *
find_in_entry(Search *search, List *levels, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, linitial_node(Query, levels)->rtable);
	CommonTableExpr *cte;
	List *cte_levels;
	Stream *stream;

	if (sources_find_by_entry(rte) != NULL)
		return stream_of_call(search, linitial(levels), rtindex);
	if (rte->rtekind == RTE_SUBQUERY)
		return find_in_query(search, lcons(rte->subquery, list_copy(levels)));
	if (rte->rtekind != RTE_CTE)
		return NULL;
	cte = query_find_cte(levels, rte, &cte_levels);
	stream = cte->cterecursive ? NULL : find_in_query(search, lcons(cte->ctequery, cte_levels));
	search->cte_entries = lappend(search->cte_entries, rte);
	if (stream != NULL)
		search->cte_names = lappend(search->cte_names, cte->ctename);
	return stream;
}

static Stream *
join_sides(const Search *search, Stream *left, Stream *right)
{
	if (left != NULL && right != NULL)
		refuse(search, right->location, "join two streams");
	return left ? left : right;
}

/* Check a node of a join tree or set operation.  Return a stream that its rows come from, or NULL.
 */
static Stream *
find_in_node(Search *search, List *levels, Node *node)
{
	Stream *left = NULL;
	Stream *right;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		return find_in_entry(search, levels, ((RangeTblRef *) node)->rtindex);
	if (IsA(node, FromExpr))
	{
		foreach_ptr(Node, item, ((FromExpr *) node)->fromlist)
			left = join_sides(search, left, find_in_node(search, levels, item));
		return left;
	}
	if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		if ((left = stream_of_join(search, linitial(levels), join)) != NULL)
			return left;
		left = find_in_node(search, levels, join->larg);
		right = find_in_node(search, levels, join->rarg);
		(void) join_sides(search, left, right);
		if ((left && join->jointype != JOIN_INNER && join->jointype != JOIN_LEFT) ||
			(right && join->jointype != JOIN_INNER && join->jointype != JOIN_RIGHT))
			refuse(search, (left ? left : right)->location,
				   "put a stream on the nullable side of an outer join");
	}
	else
	{
		SetOperationStmt *operation = castNode(SetOperationStmt, node);

		left = find_in_node(search, levels, operation->larg);
		right = find_in_node(search, levels, operation->rarg);
		if ((left || right) && (operation->op != SETOP_UNION || !operation->all))
			refuse(search, (left ? left : right)->location,
				   "combine a stream by anything but UNION ALL");
		if ((left == NULL) != (right == NULL))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot combine a stream with a query that is not one"),
					errhint("Load the other rows with dlt.append_flow(..., once => true)."),
					parser_errposition(search->state, (left ? left : right)->location));
	}
	return left ? left : right;
}

static bool
has_aggregation(const Query *query)
{
	return query->hasAggs || query->groupClause || query->groupingSets || query->havingQual;
}

/*
 * If the query ends in an aggregation, with at most filters and projections after it, return a
 * "scope" for that level and for each that its rows then go through.  A scope lists a level and
 * those around it.  Otherwise return NIL.
 */
List *
stream_find_aggregation(Query *query)
{
	List *levels = list_make1(query);
	List *scopes = list_make1(levels);

	while (!has_aggregation(query))
	{
		int rtindex = query_only_filters(query) ? query_sole_item(query) : 0;
		RangeTblEntry *rte = rtindex > 0 ? rt_fetch(rtindex, query->rtable) : NULL;
		List *cte_levels = levels;

		if (rte != NULL && rte->rtekind == RTE_SUBQUERY)
			query = rte->subquery;
		else if (rte != NULL && rte->rtekind == RTE_CTE)
			query = castNode(Query, query_find_cte(levels, rte, &cte_levels)->ctequery);
		else
			return NIL;
		levels = lcons(query, list_copy(cte_levels));
		scopes = lcons(levels, scopes);
	}
	return scopes;
}

static Stream *
find_in_query(Search *search, List *levels)
{
	Query *query = linitial(levels);
	Stream *stream = find_in_node(
		search, levels, query->setOperations ? query->setOperations : (Node *) query->jointree);

	if (stream == NULL)
		return NULL;
	if (has_aggregation(query) && query != search->aggregation)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot aggregate a stream except as the last step of its query"),
			errhint("Join or combine the rows first.  Or keep the totals in a streaming table of "
					"their own, and read that in a materialized view."),
			parser_errposition(search->state, stream->location));
	if (query->hasWindowFuncs)
		refuse(search, stream->location, "use a window function on a stream");
	if (query->distinctClause)
		refuse(search, stream->location, "use DISTINCT on a stream");
	if (query->limitCount || query->limitOffset)
		refuse(search, stream->location, "use LIMIT or OFFSET on a stream");
	return stream;
}

/* The query's streams, or an error if it cannot be streamed.  The state may be NULL. */
List *
stream_find(Query *query, ParseState *state)
{
	List *scopes = stream_find_aggregation(query);
	Search search = {state, .aggregation = scopes != NIL ? linitial(linitial(scopes)) : NULL};

	(void) find_in_query(&search, list_make1(query));
	foreach_node(Query, level, query_levels(query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			FuncExpr *call = marker_call(rte);
			bool is_unchecked = false;

			/* The search has passed over any stream that is not in the FROM of a checked level. */
			if (call != NULL)
				is_unchecked = !known_stream(&search, level, foreach_current_index(rte) + 1);
			else if (rte->rtekind == RTE_CTE && strings_contain(search.cte_names, rte->ctename))
				is_unchecked = !list_member_ptr(search.cte_entries, rte);
			if (is_unchecked)
				refuse(&search, call ? call->location : -1,
					   "read a stream in a subquery expression, or in a recursive or unused WITH");
		}
	}
	return search.streams;
}

/*
 * Is an entry of the first of the levels a subquery or WITH item whose rows come from a stream? The
 * other levels are those around it.
 */
bool
stream_is_in_entry(List *levels, int rtindex)
{
	RTEKind kind = rt_fetch(rtindex, linitial_node(Query, levels)->rtable)->rtekind;

	return (kind == RTE_SUBQUERY || kind == RTE_CTE) &&
		   find_in_entry(&(Search){0}, levels, rtindex) != NULL;
}

/* One source's streams, in order: for tables the Streams, and else what read_call() gives. */
List *
streams_of_source(List *streams, const SourceRoutine *source)
{
	List *found = NIL;

	foreach_ptr(Stream, stream, streams)
	{
		if (stream->source != source)
			continue;
		if (stream_is_call(stream))
			found = lappend(found, source->read_call(stream->level, stream->table_index));
		else
			found = lappend(found, stream);
	}
	return found;
}

/* Does any of the streams read CHANGES? */
bool
streams_have_changes(List *streams)
{
	foreach_ptr(Stream, stream, streams)
	{
		if (stream->mode == STREAM_CHANGES)
			return true;
	}
	return false;
}

/* What the streams need captured, or an error if the owner cannot have that. */
List *
stream_demands(List *streams, Oid owner)
{
	List *demands = NIL;

	foreach_ptr(Stream, stream, streams)
	{
		char *why;

		if (stream_is_call(stream))
			continue;
		if ((why = member_why_no_log(stream->relid)) != NULL)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot stream %s", relation_name(stream->relid)),
					errdetail("Its changes cannot be captured: %s.", why), errhint(USE_A_VIEW));
		relation_require_rights(stream->relid, owner, ACL_SELECT);
		if (check_enable_rls(stream->relid, owner, true) == RLS_ENABLED)
			ereport(
				ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot stream %s, whose row-level security applies to role \"%s\"",
					   relation_name(stream->relid), GetUserNameFromId(owner, false)),
				errhint(
					"Give the dataset to the table's owner or to a role with BYPASSRLS, or use a materialized view."));
		demands = demand_add(demands, stream->relid,
							 stream->mode == STREAM_CHANGES ? NEED_CHANGES : NEED_INSERTS,
							 query_columns_read(stream->level, stream->table_index));
	}
	return demands;
}
