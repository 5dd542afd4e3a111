/*
 * Sort keys that put a view's own rows first among their peers.
 *
 * A tie-breaker has a hash of some columns of each row of the view.  The query computes the same
 * hash for the rows that it sorts, and asks dlt_internal.tie_break() where each belongs among those
 * that its order does not tell apart.  Any answer gives a right result, so a tie-breaker may be
 * wrong, as it is if hashes collide or if the view shows too little to tell rows apart.
 *
 * A watcher is a tie-breaker that breaks no ties, and only notes whether there are any.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "ivm/step/expr.h"
#include "ivm/verify/tie_breaker.h"
#include "util/compat.h"
#include "util/role.h"
#include "write/finder.h"

/* The answers, other than the row numbers that a view shows. */
#define COMES_FIRST (-1)
#define IS_SHOWN 0
#define COMES_LAST PG_INT64_MAX

typedef struct ShownRow
{
	int64 hash;
	int64 position;
	int64 taken; /* under a LIMIT, in the first row with each hash: how many have been met */
} ShownRow;

/* How often a row of the view has been met among one set of peers. */
typedef struct Meetings
{
	int64 hash;
	int64 peers;
	int64 count;
} Meetings;

struct TieBreaker
{
	int number;
	bool is_watcher;
	bool saw_ties;

	Node *hash;		/* the query's expression for it */
	ShownRow *rows; /* in order of hash and position */
	Size row_count;
	HTAB *meetings; /* NULL under a LIMIT */

	/* Under a LIMIT.  The rows come in order, and the counts are of the present peers. */
	int64 offset;
	int64 end;
	int64 seen;
	int64 skipped;
	int64 chosen;
};

/* The tie-breakers of the query that is being verified. */
static List *breakers = NIL;

PG_FUNCTION_INFO_V1(dlt_tie_break);

static Size
most_entries(void)
{
	return maintenance_work_mem * (Size) 1024 / sizeof(ShownRow);
}

static int
compare_shown(const void *a, const void *b)
{
	const ShownRow *first = a;
	const ShownRow *second = b;

	if (first->hash != second->hash)
		return first->hash < second->hash ? -1 : 1;
	return (first->position > second->position) - (first->position < second->position);
}

static void
read_view(TieBreaker *breaker, const Target *view, const RowKey *key, int position)
{
	Finder *finder = finder_open(view, true);
	TupleTableSlot *row = finder->row;
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Size room = 64;

	breaker->rows = palloc(sizeof(ShownRow) * room);
	while (breaker->row_count < most_entries() && finder_next(finder))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);
		ShownRow shown = {(int64) row_key_hash(key, row->tts_values, row->tts_isnull), IS_SHOWN};

		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
		if (position >= 0 && !row->tts_isnull[position])
			shown.position = DatumGetInt64(row->tts_values[position]);
		if (breaker->row_count == room)
		{
			room = Min(2 * room, most_entries());
			breaker->rows = repalloc_huge(breaker->rows, sizeof(ShownRow) * room);
		}
		breaker->rows[breaker->row_count++] = shown;
	}
	finder_close(finder);
	MemoryContextDelete(row_context);
	qsort(breaker->rows, breaker->row_count, sizeof(ShownRow), compare_shown);
}

static Node *
hash_of(List *values)
{
	if (values == NIL)
		return make_int8(0);
	return make_call(internal_function("image_hash"),
					 copyObject(list_copy_head(values, MAX_HASHED_COLUMNS)));
}

/*
 * Make a tie-breaker from the view's rows.  values has, for each column of the view, the expression
 * that gives it, or NULL. position is the column that has the rows' numbers, or -1. Returns NULL if
 * there are no values to go by.
 */
TieBreaker *
tie_breaker_create(const Target *view, List *values, int position)
{
	TieBreaker *breaker = palloc0(sizeof(TieBreaker));
	List *columns = NIL;
	List *known = NIL;

	foreach_ptr(Node, value, values)
	{
		if (value == NULL)
			continue;
		columns = lappend_int(columns, foreach_current_index(value));
		known = lappend(known, value);
	}
	if (known == NIL)
		return NULL;
	breaker->number = list_length(breakers);
	breaker->hash = hash_of(known);
	read_view(breaker, view, row_key_create(view->desc, columns, MATCH_IMAGE), position);
	breakers = lappend(breakers, breaker);
	return breaker;
}

TieBreaker *
tie_breaker_create_watcher(void)
{
	TieBreaker *breaker = palloc0(sizeof(TieBreaker));

	breaker->number = list_length(breakers);
	breaker->is_watcher = true;
	breaker->hash = make_int8(0);
	breakers = lappend(breakers, breaker);
	return breaker;
}

bool
tie_breaker_saw_ties(const TieBreaker *breaker)
{
	return breaker->saw_ties;
}

/* Forget all tie-breakers.  Call when the query has run or failed. */
void
tie_breakers_forget(void)
{
	breakers = NIL;
}

static Node *
call_of(const TieBreaker *breaker, Node *peers, Node *last)
{
	return make_call(internal_function("tie_break"),
					 list_make4(make_int8(breaker->number), breaker->hash, peers, last));
}

/* An expression that tells a watcher of a tie if there are more rows than places for them. */
Node *
tie_breaker_watch(TieBreaker *breaker, Node *rows, Node *places)
{
	return call_of(breaker, rows, places);
}

/* The sort key for rows that come in any order.  Peers have the same peer_values. */
Node *
tie_breaker_key(TieBreaker *breaker, List *peer_values)
{
	HASHCTL control = {.keysize = offsetof(Meetings, count),
					   .entrysize = sizeof(Meetings),
					   .hcxt = CurrentMemoryContext};

	breaker->meetings =
		hash_create("dlt meetings", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return call_of(breaker, hash_of(peer_values), make_int8(0));
}

/*
 * The sort key for rows that come in order, under a limit that is -1 if there is none.  first and
 * last give the numbers of a row's first and last peer.
 */
Node *
tie_breaker_limit_key(TieBreaker *breaker, Node *first, Node *last, int64 offset, int64 limit)
{
	breaker->offset = offset;
	breaker->end = limit < 0 || limit > PG_INT64_MAX - offset ? PG_INT64_MAX : offset + limit;
	return call_of(breaker, first, last);
}

/* The view's row that has the hash and so many others with it before it; or NULL. */
static ShownRow *
find_shown(const TieBreaker *breaker, int64 hash, int64 before)
{
	Size low = 0;
	Size high = breaker->row_count;

	while (low < high)
	{
		Size middle = (low + high) / 2;

		if (breaker->rows[middle].hash < hash)
			low = middle + 1;
		else
			high = middle;
	}
	low += before;
	return low < breaker->row_count && breaker->rows[low].hash == hash ? &breaker->rows[low] : NULL;
}

/*
 * Return a row's sort key among its peers.  As many copies of a row are preferred as the view has.
 */
static int64
place_among_peers(TieBreaker *breaker, int64 hash, int64 peers)
{
	ShownRow *shown = find_shown(breaker, hash, 0);
	Meetings *meetings;
	bool is_known;

	if (shown != NULL && (Size) hash_get_num_entries(breaker->meetings) < most_entries() / 2)
	{
		meetings = hash_search(breaker->meetings, &(Meetings){hash, peers}, HASH_ENTER, &is_known);
		meetings->count = is_known ? meetings->count + 1 : 0;
		shown = find_shown(breaker, hash, meetings->count);
	}
	return shown != NULL ? shown->position : COMES_LAST;
}

/*
 * Return a row's sort key under a LIMIT.  Each row of the view is matched once, and other rows go
 * where the offset skips them.
 */
static int64
place_under_limit(TieBreaker *breaker, int64 hash, int64 first, int64 last)
{
	int64 room = Min(last, breaker->end) - Max(first - 1, breaker->offset);
	ShownRow *shown = breaker->chosen < room ? find_shown(breaker, hash, 0) : NULL;
	int64 place = COMES_LAST;

	if (shown != NULL && find_shown(breaker, hash, shown->taken) != NULL)
	{
		shown->taken++;
		breaker->chosen++;
		place = IS_SHOWN;
	}
	else if (first + breaker->skipped <= breaker->offset)
	{
		breaker->skipped++;
		place = COMES_FIRST;
	}
	if (++breaker->seen > last - first)
		breaker->seen = breaker->skipped = breaker->chosen = 0;
	return place;
}

/*
 * Arguments: the tie-breaker's number, the row's hash, its peers' hash or first number, and their
 * last number.
 */
Datum
dlt_tie_break(PG_FUNCTION_ARGS)
{
	int64 number = PG_GETARG_INT64(0);
	TieBreaker *breaker;

	if (number < 0 || number >= list_length(breakers))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot break ties while no view is being verified"));
	breaker = list_nth(breakers, (int) number);
	if (breaker->is_watcher)
	{
		breaker->saw_ties |= PG_GETARG_INT64(2) > PG_GETARG_INT64(3);
		PG_RETURN_INT64(0);
	}
	if (breaker->meetings != NULL)
		PG_RETURN_INT64(place_among_peers(breaker, PG_GETARG_INT64(1), PG_GETARG_INT64(2)));
	PG_RETURN_INT64(
		place_under_limit(breaker, PG_GETARG_INT64(1), PG_GETARG_INT64(2), PG_GETARG_INT64(3)));
}
