/*
 * Telling how the rows on one side of a change stand to it.
 *
 * A row is affected if the change is within its reach.  Beyond the last such row come those that
 * are within the reach of that one, and so are needed to compute it.
 */
#include "postgres.h"

#include "ivm/window/fringe.h"
#include "util/compat.h"

/* A reach to one side, ready to be tested. */
typedef struct Side
{
	const Reach *reach;
	FmgrInfo *in_range; /* for each of its ranges */
	bool is_lower;		/* the values on that side are the smaller ones */
} Side;

struct Fringe
{
	const Ordering *ordering;
	Side inward; /* towards the change */
	Side outward;
	bool counts_groups; /* without this, the two slots are not kept up */
	bool keeps_peers;	/* the context does not end among peers */

	Standing standing;
	int64 spare_rows;
	TupleTableSlot *origin; /* the change, and later the last affected row */
	int64 rows;				/* from there */
	int64 groups;
	TupleTableSlot *previous;
};

static Side
prepare_side(const Ordering *ordering, bool is_behind)
{
	const Reach *reach = is_behind ? &ordering->window->behind : &ordering->window->ahead;
	Side side = {reach, palloc(sizeof(FmgrInfo) * list_length(reach->ranges))};

	foreach_ptr(RangeOffset, range, reach->ranges)
		fmgr_info(range->in_range, &side.in_range[foreach_current_index(range)]);
	side.is_lower = is_behind != ordering->comparators[ordering->partition_end].ssup_reverse;
	return side;
}

Fringe *
fringe_create(const Ordering *ordering, ScanDirection direction)
{
	Fringe *self = palloc0(sizeof(Fringe));
	bool is_forward = ScanDirectionIsForward(direction);

	self->ordering = ordering;
	self->inward = prepare_side(ordering, is_forward);
	self->outward = prepare_side(ordering, !is_forward);
	self->counts_groups = ordering->window->behind.groups >= 0;
	Assert(self->counts_groups == (ordering->window->ahead.groups >= 0));

	/* The anchor's value so far would count its later peers, which the batch has too. */
	self->keeps_peers = !is_forward && ordering->window->carries_peers;
	self->origin = ordering_slot(ordering, &TTSOpsMinimalTuple);
	self->previous = ordering_slot(ordering, &TTSOpsMinimalTuple);
	return self;
}

/* Begin at a change.  So many rows beyond those that it affects are taken as affected too. */
void
fringe_start(Fringe *self, TupleTableSlot *change, int64 spare_rows)
{
	self->standing = STANDING_AFFECTED;
	self->spare_rows = spare_rows;
	self->rows = self->groups = 0;
	if (self->counts_groups)
	{
		ExecCopySlot(self->origin, change);
		ExecCopySlot(self->previous, change);
	}
}

/* Have at least so many spare rows.  Call before the first row. */
void
fringe_spare(Fringe *self, int64 rows)
{
	self->spare_rows = Max(self->spare_rows, rows);
}

/* Does one row reach another on this side of it?  One of the two is the origin. */
static bool
reaches(const Fringe *self, const Side *side, TupleTableSlot *from, TupleTableSlot *to)
{
	SortSupport key = &self->ordering->comparators[self->ordering->partition_end];

	if (self->rows <= side->reach->rows || self->groups <= side->reach->groups)
		return true;
	foreach_ptr(RangeOffset, range, side->reach->ranges)
	{
		bool base_is_null;
		bool value_is_null;
		Datum base = slot_getattr(from, key->ssup_attno, &base_is_null);
		Datum value = slot_getattr(to, key->ssup_attno, &value_is_null);

		/* On the lower side, this asks whether value >= base - offset. */
		if (!base_is_null && !value_is_null &&
			DatumGetBool(FunctionCall5Coll(&side->in_range[foreach_current_index(range)],
										   key->ssup_collation, value, base,
										   range->offset->constvalue, BoolGetDatum(side->is_lower),
										   BoolGetDatum(!side->is_lower))))
			return true;
	}
	return false;
}

/* Take the next row, going away from the change.  Call in a short-lived memory context. */
Standing
fringe_next(Fringe *self, TupleTableSlot *row)
{
	bool is_peer = self->counts_groups && ordering_are_peers(self->ordering, self->previous, row);

	self->rows++;
	self->groups += !is_peer;
	if (self->standing == STANDING_AFFECTED && !reaches(self, &self->inward, row, self->origin) &&
		self->spare_rows-- == 0)
	{
		self->standing = STANDING_CONTEXT;
		self->rows = 1;
		self->groups = !is_peer;
		if (self->counts_groups)
			ExecCopySlot(self->origin, self->previous);
	}
	if (self->standing == STANDING_CONTEXT && !(is_peer && self->keeps_peers) &&
		!reaches(self, &self->outward, self->origin, row))
		self->standing = STANDING_OUTSIDE;
	if (self->counts_groups)
		ExecCopySlot(self->previous, row);
	return self->standing;
}
