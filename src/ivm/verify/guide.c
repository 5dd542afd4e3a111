/*
 * Sort keys that put a view's own rows first among their peers.
 *
 * A guide has a hash of some columns of each row of the view.  The query computes the same hash for
 * the rows that it sorts, and asks dlt_internal.tie_break() where each belongs among those that its
 * order does not tell apart.  Any answer gives a right result, so a guide may be wrong, as it is if
 * hashes collide or if the view shows too little to tell rows apart.
 *
 * A watcher is a guide that breaks no ties, and only notes whether there are any.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "ivm/step/expr.h"
#include "ivm/verify/guide.h"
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

struct Guide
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

/* Those of the query that is being verified. */
static List *guides = NIL;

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
read_view(Guide *guide, const Target *view, const RowKey *key, int position)
{
	Finder *finder = finder_open(view, true);
	TupleTableSlot *row = finder->row;
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Size room = 64;

	guide->rows = palloc(sizeof(ShownRow) * room);
	while (guide->row_count < most_entries() && finder_next(finder))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);
		ShownRow shown = {(int64) row_key_hash(key, row->tts_values, row->tts_isnull), IS_SHOWN};

		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
		if (position >= 0 && !row->tts_isnull[position])
			shown.position = DatumGetInt64(row->tts_values[position]);
		if (guide->row_count == room)
		{
			room = Min(2 * room, most_entries());
			guide->rows = repalloc_huge(guide->rows, sizeof(ShownRow) * room);
		}
		guide->rows[guide->row_count++] = shown;
	}
	finder_close(finder);
	MemoryContextDelete(row_context);
	qsort(guide->rows, guide->row_count, sizeof(ShownRow), compare_shown);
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
 * values has, for each column of the view, the expression that gives it, or NULL.  position is the
 * column that has the rows' numbers, or -1.  Returns NULL if there are no values to go by.
 */
Guide *
guide_create(const Target *view, List *values, int position)
{
	Guide *guide = palloc0(sizeof(Guide));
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
	guide->number = list_length(guides);
	guide->hash = hash_of(known);
	read_view(guide, view, row_key_create(view->desc, columns, MATCH_IMAGE), position);
	guides = lappend(guides, guide);
	return guide;
}

Guide *
guide_create_watcher(void)
{
	Guide *guide = palloc0(sizeof(Guide));

	guide->number = list_length(guides);
	guide->is_watcher = true;
	guide->hash = make_int8(0);
	guides = lappend(guides, guide);
	return guide;
}

bool
guide_saw_ties(const Guide *guide)
{
	return guide->saw_ties;
}

/* Call when the query has run or failed. */
void
guides_forget(void)
{
	guides = NIL;
}

static Node *
call_of(const Guide *guide, Node *peers, Node *last)
{
	return make_call(internal_function("tie_break"),
					 list_make4(make_int8(guide->number), guide->hash, peers, last));
}

/* An expression that tells a watcher of a tie if there are more rows than places for them. */
Node *
guide_watch(Guide *guide, Node *rows, Node *places)
{
	return call_of(guide, rows, places);
}

/* The sort key for rows that come in any order.  Peers have the same peer_values. */
Node *
guide_key(Guide *guide, List *peer_values)
{
	HASHCTL control = {.keysize = offsetof(Meetings, count),
					   .entrysize = sizeof(Meetings),
					   .hcxt = CurrentMemoryContext};

	guide->meetings =
		hash_create("dlt meetings", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return call_of(guide, hash_of(peer_values), make_int8(0));
}

/*
 * The sort key for rows that come in order, under a limit that is -1 if there is none.  first and
 * last give the numbers of a row's first and last peer.
 */
Node *
guide_limit_key(Guide *guide, Node *first, Node *last, int64 offset, int64 limit)
{
	guide->offset = offset;
	guide->end = limit < 0 || limit > PG_INT64_MAX - offset ? PG_INT64_MAX : offset + limit;
	return call_of(guide, first, last);
}

/* The view's row that has the hash and so many others with it before it; or NULL. */
static ShownRow *
find_shown(const Guide *guide, int64 hash, int64 before)
{
	Size low = 0;
	Size high = guide->row_count;

	while (low < high)
	{
		Size middle = (low + high) / 2;

		if (guide->rows[middle].hash < hash)
			low = middle + 1;
		else
			high = middle;
	}
	low += before;
	return low < guide->row_count && guide->rows[low].hash == hash ? &guide->rows[low] : NULL;
}

/* As many copies of a row are preferred as the view has. */
static int64
place_among_peers(Guide *guide, int64 hash, int64 peers)
{
	ShownRow *shown = find_shown(guide, hash, 0);
	Meetings *meetings;
	bool is_known;

	if (shown != NULL && (Size) hash_get_num_entries(guide->meetings) < most_entries() / 2)
	{
		meetings = hash_search(guide->meetings, &(Meetings){hash, peers}, HASH_ENTER, &is_known);
		meetings->count = is_known ? meetings->count + 1 : 0;
		shown = find_shown(guide, hash, meetings->count);
	}
	return shown != NULL ? shown->position : COMES_LAST;
}

/* Each row of the view is matched once, and other rows go where the offset skips them. */
static int64
place_under_limit(Guide *guide, int64 hash, int64 first, int64 last)
{
	int64 room = Min(last, guide->end) - Max(first - 1, guide->offset);
	ShownRow *shown = guide->chosen < room ? find_shown(guide, hash, 0) : NULL;
	int64 place = COMES_LAST;

	if (shown != NULL && find_shown(guide, hash, shown->taken) != NULL)
	{
		shown->taken++;
		guide->chosen++;
		place = IS_SHOWN;
	}
	else if (first + guide->skipped <= guide->offset)
	{
		guide->skipped++;
		place = COMES_FIRST;
	}
	if (++guide->seen > last - first)
		guide->seen = guide->skipped = guide->chosen = 0;
	return place;
}

/* (the guide's number, the row's hash, its peers' hash or first number, their last number) */
Datum
dlt_tie_break(PG_FUNCTION_ARGS)
{
	int64 number = PG_GETARG_INT64(0);
	Guide *guide;

	if (number < 0 || number >= list_length(guides))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot break ties while no view is being verified"));
	guide = list_nth(guides, (int) number);
	if (guide->is_watcher)
	{
		guide->saw_ties |= PG_GETARG_INT64(2) > PG_GETARG_INT64(3);
		PG_RETURN_INT64(0);
	}
	if (guide->meetings != NULL)
		PG_RETURN_INT64(place_among_peers(guide, PG_GETARG_INT64(1), PG_GETARG_INT64(2)));
	PG_RETURN_INT64(
		place_under_limit(guide, PG_GETARG_INT64(1), PG_GETARG_INT64(2), PG_GETARG_INT64(3)));
}
