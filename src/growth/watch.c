/*
 * Watching the records of files and topics for new columns and wider types.
 *
 * A source shows the watch each field that no column takes, and each value that does not fit.  If
 * the dataset adds columns, such a field is news.  The source then writes no more rows, but reads
 * its batch to the end, so that the types suit all of the batch and the refresh starts again only
 * once.  Otherwise the watch just collects names, for an event.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"

#include "define/widen.h"
#include "format/file/infer.h"
#include "format/value/matcher.h"
#include "growth/watch.h"
#include "pipeline/gain.h"
#include "source/call/arguments.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"

/* One reading tells of no more than so many columns that are left out. */
#define MAX_LEFT_OUT 100

/* What a schema says of a new column besides its type; see Gain. */
typedef struct Description
{
	char *name;
	char *reader;
	char *old_value;
} Description;

struct Watch
{
	MemoryContext context;
	const Dataset *dataset;
	const FlowPlan *plan;
	WatchedCall call;
	List *leaves;  /* that are this call */
	List *starred; /* those of them whose new columns are meant for the table */
	TupleDesc table;
	List *declared; /* the table's Columns */
	Matcher *matcher;

	Inference *inference; /* of the new columns */
	List *descriptions;
	TupleDesc widened; /* the call's columns, with the types that they need */
	bool has_news;
};

/* NULL if there is nothing to watch for.  The watch lasts as long as the current memory context. */
Watch *
watch_create(const Dataset *dataset, const FlowPlan *plan, WatchedCall call)
{
	const Flow *flow = plan->flow;
	Watch *self;

	if ((dataset->kind != DATASET_APPEND && dataset->kind != DATASET_KEYED) ||
		flow->kind == FLOW_ONCE || (!dataset->adds_columns && flow->stars == NIL))
		return NULL;
	self = palloc(sizeof(Watch));
	*self = (Watch){CurrentMemoryContext, dataset, plan, call};
	foreach_ptr(Leaf, leaf, stars_list_leaves(plan->query, flow->stars))
	{
		const FuncExpr *function = call_of_entry(leaf->rte, call.function);

		if (function == NULL ||
			strcmp(TextDatumGetCString(linitial_node(Const, function->args)->constvalue),
				   call.first_argument) != 0 ||
			!strings_equal(column_names(call_desc(leaf->rte)), column_names(call.desc)))
			continue;
		self->leaves = lappend(self->leaves, leaf);
		if (leaf->is_starred && gains_reach_table(dataset, flow))
			self->starred = lappend(self->starred, leaf);
	}
	if ((dataset->adds_columns ? self->leaves : self->starred) == NIL)
		return NULL;
	self->table = relation_columns(dataset->relid);
	self->declared = dataset->adds_columns ? declared_parse(dataset->columns, false)->columns : NIL;
	self->matcher = matcher_create(list_truncate(column_names(call.desc), call.width));
	self->inference = inference_begin(call.options, true);
	self->widened = CreateTupleDescCopy(call.desc);
	return self;
}

/* If not, the watch need not be shown every record. */
bool
watch_adds_columns(const Watch *self)
{
	return self->dataset->adds_columns;
}

/* May a record with so many fields that no column takes be shown?  Else none of them is added. */
bool
watch_has_room(const Watch *self, int count)
{
	return count == 0 || self->starred == NIL || !self->dataset->adds_columns ||
		   Max(self->table->natts, self->call.desc->natts) + inference_count(self->inference) +
				   count <=
			   MAX_GROWN_COLUMNS;
}

/* Will the refresh have to start again?  The watch may be NULL. */
bool
watch_has_news(const Watch *self)
{
	return self != NULL && self->has_news;
}

/* A type that the user has declared stays, in the call or in the table, where it would round. */
static bool
may_widen(const Watch *self, int column)
{
	return self->dataset->adds_columns && column >= self->call.declared_count &&
		   column_find(self->declared, NameStr(TupleDescAttr(self->widened, column)->attname)) ==
			   NULL;
}

/* Only numbers widen.  For a date or a time, that would be a guess at the zone or the hour. */
static void
widen_column(Watch *self, int column, Oid other, int32 other_typmod)
{
	Column *stored = column_from_attribute(TupleDescAttr(self->widened, column));
	const Column *widest;

	if (TypeCategory(stored->type) != TYPCATEGORY_NUMERIC ||
		TypeCategory(other) != TYPCATEGORY_NUMERIC)
		return;
	widest = column_widest(stored, column_make(stored->name, other, other_typmod, InvalidOid));
	if (column_same_type(widest, stored))
		return;
	TupleDescInitEntry(self->widened, (AttrNumber) (column + 1), pstrdup(stored->name),
					   widest->type, widest->typmod, 0);
	self->has_news = true;
}

static bool
is_taken(const Watch *self, const char *name)
{
	if (column_index(self->call.desc, name) >= 0 || SystemAttributeByName(name) != NULL)
		return true;
	foreach_ptr(Leaf, leaf, self->starred)
	{
		if (gain_name_is_taken(self->dataset, self->plan->query, leaf, name))
			return true;
	}
	return false;
}

/* The name of a new column for this field, or NULL if it is to get none. */
static char *
name_column(Watch *self, const char *field)
{
	char *name = field_column_name(field, (int) strlen(field));

	if (self->starred == NIL || *field_key(name, (int) strlen(name)) == '\0' ||
		matcher_find(self->matcher, name, (int) strlen(name)) >= 0)
		return NULL;
	if (!self->dataset->adds_columns)
		return inference_count(self->inference) < MAX_LEFT_OUT ? name : NULL;

	/* Underscores do not count in matching, so they can make way for a name that is taken. */
	while (is_taken(self, name) && strlen(name) < NAMEDATALEN - 1)
		name = psprintf("%s_", name);
	self->has_news = true;
	return name;
}

/* See a value that is not null.  Its column is -1 if it has none.  Call in a short-lived context.
 */
void
watch_see_value(Watch *self, const char *name, int column, const Field *field)
{
	if (column >= 0)
	{
		if (may_widen(self, column))
			widen_column(self, column, inference_type_of(self->inference, field), -1);
	}
	else if ((name = name_column(self, name)) != NULL)
		inference_add_value(self->inference, name, field);
}

/*
 * The same for a field whose type a schema gives.  If this is the first sight of a column that will
 * be added, return its name.
 */
const char *
watch_see_type(Watch *self, const char *name, int column, Oid type, int32 typmod)
{
	int count = inference_count(self->inference);

	if (column >= 0)
	{
		if (may_widen(self, column))
			widen_column(self, column, type, typmod);
	}
	else if ((name = name_column(self, name)) != NULL)
		inference_add_type(self->inference, name, type, typmod);
	return self->has_news && inference_count(self->inference) > count ? name : NULL;
}

/* Add what a schema says of a column that watch_see_type() has returned.  Either may be NULL. */
void
watch_describe(Watch *self, const char *column, const char *reader, const char *old_value)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	Description *description = palloc(sizeof(Description));

	*description = (Description){pstrdup(column), reader ? pstrdup(reader) : NULL,
								 old_value ? pstrdup(old_value) : NULL};
	self->descriptions = lappend(self->descriptions, description);
	MemoryContextSwitchTo(previous);
}

static List *
add_gains(const Watch *self, List *gains, List *leaves, Form_pg_attribute column)
{
	foreach_ptr(Leaf, leaf, leaves)
	{
		Gain *gain = gain_create(self->plan->flow, leaf, column);

		gain->trailing = self->call.desc->natts - self->call.width;
		foreach_ptr(Description, description, self->descriptions)
		{
			if (strcmp(description->name, gain->name) != 0)
				continue;
			gain->reader = description->reader;
			gain->old_value = description->old_value;
		}
		gains = lappend(gains, gain);
	}
	return gains;
}

static List *
list_gains(const Watch *self)
{
	TupleDesc found = inference_end(self->inference);
	List *gains = NIL;

	for (int i = 0; i < self->call.width; i++)
	{
		if (!column_has_type(column_from_attribute(TupleDescAttr(self->widened, i)),
							 TupleDescAttr(self->call.desc, i)))
			gains = add_gains(self, gains, self->leaves, TupleDescAttr(self->widened, i));
	}
	foreach_ptr(char, name, column_names(found))
	{
		int index = column_index(self->table, name);

		/* Another flow may have added it.  With the table's type, no value is rounded unseen. */
		if (index >= 0)
			column_copy_base(found, foreach_current_index(name), name,
							 TupleDescAttr(self->table, index));
		gains = add_gains(self, gains, self->starred,
						  TupleDescAttr(found, foreach_current_index(name)));
	}
	return gains;
}

/* Call at the end of a batch.  If there is news, this raises the error that asks for the columns.
 */
void
watch_interrupt(Watch *self)
{
	if (watch_has_news(self))
		gains_interrupt(list_gains(self));
}

/* Call once the batch has been written, to tell of what was left out.  The watch may be NULL. */
void
watch_end(Watch *self, const Update *update)
{
	Assert(!watch_has_news(self));
	if (self != NULL && inference_count(self->inference) > 0)
		gains_leave_out(update, self->dataset, self->plan->flow, list_gains(self));
}
