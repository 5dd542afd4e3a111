/*
 * Defining a streaming table of totals, and changing its query without losing them.
 *
 * The keys and aggregates of a new query are matched with the stored ones by their terms; see
 * terms.c.  One that matches takes over the old one's name, and so its columns of the state.  The
 * keys must all match.  An aggregate that does not is a new measure, which a refresh then fills.
 *
 * The caller holds the dataset's lock, and acts as its owner.
 */
#include "postgres.h"

#include "catalog/definition.h"
#include "catalog/provenance.h"
#include "define/refit.h"
#include "define/terms.h"
#include "define/totals.h"
#include "define/zone.h"
#include "ivm/step/expr.h"
#include "pipeline/loss.h"
#include "source/stream.h"
#include "totals/shape.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

/* Return the request as it stands or, if its query aggregates a stream, as one for totals. */
const Request *
totals_classify(const Request *request)
{
	Request *own;

	if (request->query == NULL || request->kind == DATASET_VIEW ||
		stream_find_aggregation(request->query) == NIL || stream_find(request->query, NULL) == NIL)
		return request;
	if (request->kind == DATASET_KEYED)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot aggregate a stream in the source of %s", request->name),
			errhint("Define the query as a streaming table, which keeps its totals up to date."));
	if (request->partition_by != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot partition %s, whose query aggregates", request->name),
				errhint("Leave out the partitioning, and index the column instead."));
	own = palloc(sizeof(Request));
	*own = *request;
	own->kind = DATASET_TOTALS;
	return own;
}

static bool
has_prefix(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool
is_measure(const char *name)
{
	return has_prefix(name, MEASURE_PREFIX);
}

/* The names of the keys among some names, that of the grouping set included. */
static List *
key_names(List *names)
{
	List *keys = NIL;

	foreach_ptr(char, name, names)
	{
		if (has_prefix(name, KEY_PREFIX) || has_prefix(name, SETS_NAME))
			keys = lappend(keys, name);
	}
	return keys;
}

static char *
unused_name(const char *prefix, List *taken)
{
	for (int number = 1;; number++)
	{
		char *name = psprintf("%s%d", prefix, number);

		if (!strings_contain(taken, name))
			return name;
	}
}

/* The stored query has followed renames, so its terms are better than those in the catalog. */
static List *
stored_terms(const Dataset *dataset, const Flow *flow)
{
	if (dataset->totals_names == NIL || flow == NULL || flow->stalled != NULL ||
		!OidIsValid(internal_relation(flow->definition)))
		return dataset->totals_terms;
	return terms_of_shape(shape_take(definition_load(flow->definition)));
}

/* The first stored name that has this term and is not yet taken, or else one that is new. */
static char *
name_for_term(const Dataset *dataset, List *old_terms, List *taken, const char *term,
			  const char *prefix)
{
	foreach_ptr(char, name, dataset->totals_names)
	{
		if (strcmp(list_nth(old_terms, foreach_current_index(name)), term) == 0 &&
			!strings_contain(taken, name))
			return name;
	}
	if (strcmp(prefix, SETS_NAME) == 0 && dataset->totals_names == NIL)
		return SETS_NAME;
	return unused_name(prefix, list_concat_copy(dataset->totals_names, taken));
}

/* Return a copy of the dataset, with names for the keys and aggregates of a new query. */
static Dataset *
match_names(const Dataset *dataset, const Flow *old_flow, const Query *query)
{
	const Shape *shape = shape_take(query);
	List *old_terms = stored_terms(dataset, old_flow);
	List *terms = terms_of_shape(shape);
	int first_call = list_length(terms) - list_length(shape->calls);
	Dataset *draft = palloc(sizeof(Dataset));
	List *names = NIL;

	*draft = *dataset;
	draft->totals_unfilled = NIL;
	for (int i = 0; i < first_call; i++)
		names =
			lappend(names, name_for_term(dataset, old_terms, names, list_nth(terms, i),
										 i < list_length(shape->keys) ? KEY_PREFIX : SETS_NAME));
	foreach_ptr(Node, call, shape->calls)
	{
		const char *term = list_nth(terms, list_length(names));
		int first = first_call + exprs_position(shape->calls, call);
		char *name = ROWS_NAME;

		if (first < list_length(names))
			name = list_nth(names, first);
		else if (strcmp(term, TERM_OF_ROWS) != 0)
			name = name_for_term(dataset, old_terms, names, term, MEASURE_PREFIX);
		names = lappend(names, name);
		if (is_measure(name) && dataset->totals_names != NIL &&
			(strings_contain(dataset->totals_unfilled, name) ||
			 !strings_contain(dataset->totals_names, name)))
			draft->totals_unfilled = strings_add(draft->totals_unfilled, name);
	}
	draft->totals_names = names;
	draft->totals_terms = terms;
	return draft;
}

/* The part of a request's query that gives a row for each row of its streams. */
const Query *
totals_streamed_part(const Request *request)
{
	Dataset blank = {.name = pstrdup(request->name)};

	if (request->kind != DATASET_TOTALS)
		return request->query;
	return totals_compile(match_names(&blank, NULL, request->query), request->query, NIL)->rows;
}

/* What a query would take from the old groups while it keeps them, as a phrase; or NULL. */
static char *
describe_lost_measure(const Dataset *dataset, const Dataset *draft, const Totals *totals)
{
	TupleDesc table = relation_columns(dataset->relid);
	Dataset gained = *draft;

	foreach_ptr(char, name, dataset->totals_unfilled)
		gained.totals_unfilled = strings_remove(list_copy(gained.totals_unfilled), name);
	foreach_ptr(char, column, totals_unfilled_outputs(&gained, totals))
	{
		if (column_index(table, column) >= 0)
			return psprintf("change what column \"%s\" sums up", column);
	}
	foreach_ptr(char, name, dataset->totals_names)
	{
		if (is_measure(name) && !strings_contain(draft->totals_names, name) &&
			!strings_contain(dataset->totals_unfilled, name))
			return "drop one of its aggregates";
	}
	return NULL;
}

/* A measure may go only if it could be had again, or the request allows its loss. */
static void
refuse_lost_measure(const Dataset *dataset, const Flow *old_flow, const Request *request,
					const char *change)
{
	const char *loss = request->loss;

	if (request->allow_loss && dataset->allow_reset)
		return;
	if (loss == NULL && (old_flow == NULL || old_flow->stalled != NULL))
		loss = "Its flow no longer reads what they were made from.";
	if (loss == NULL)
		loss = loss_find(dataset, NIL);
	if (loss != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot redefine %s without losing totals: that would %s", dataset->name,
					   change),
				errdetail("%s", loss),
				errhint("Keep the old aggregate, and give a new one a column of its own.  To give "
						"up just that aggregate, add allow_loss => true%s.",
						dataset->allow_reset ? "" : " and allow_reset => true"));
}

/*
 * What the request would do that the stored groups cannot survive, as a phrase; or NULL.  If they
 * survive but would lose a measure for good, this refuses.
 */
char *
totals_describe_loss(const Dataset *dataset, const Flow *old_flow, const Request *request)
{
	const Dataset *draft;
	const Totals *totals;
	char *change;

	if (old_flow == NULL && flow_list(dataset->id) != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("%s aggregates, and so can have only one flow", dataset->name),
				errhint("Combine the streams with UNION ALL, and aggregate that."));
	if (!loss_has_rows(dataset))
		return NULL;
	draft = match_names(dataset, old_flow, request->query);
	if (!strings_same_set(key_names(dataset->totals_names), key_names(draft->totals_names)))
		return "change what it groups by";
	totals = totals_compile(draft, request->query, NIL);

	/* Nothing tells in which time zone the migration that stalled the flow cast the source. */
	if (!refit_is_possible(draft, totals) ||
		(old_flow != NULL && old_flow->stalled != NULL && refit_needs_zone(draft, totals)))
		return "change the type of a key or an aggregate";
	if ((change = describe_lost_measure(dataset, draft, totals)) != NULL)
		refuse_lost_measure(dataset, old_flow, request, change);
	return NULL;
}

/* Are two queries the same below their aggregation? */
static bool
count_same_rows(const Query *a, const Query *b)
{
	return definition_same(shape_to_rows(shape_take(a), NIL), shape_to_rows(shape_take(b), NIL));
}

/* Name the parts of a query that totals_describe_loss() has passed, before it is stored. */
void
totals_redefine(Dataset *dataset, const Flow *old_flow, const Query *query)
{
	const Dataset *draft;

	if (old_flow != NULL && definition_equals(old_flow->definition, query))
		return;
	if (!loss_has_rows(dataset))
	{
		tables_drop(dataset);
		return;
	}
	if (old_flow == NULL || old_flow->stalled != NULL ||
		!count_same_rows(definition_load(old_flow->definition), query))
		provenance_note_uneven(dataset->id);
	draft = match_names(dataset, old_flow, query);
	foreach_ptr(char, name, dataset->totals_names)
	{
		if (is_measure(name) && !strings_contain(draft->totals_names, name))
			relation_drop(internal_relation(tables_name(dataset, name)));
	}
	*dataset = *draft;
}

/*
 * The settings for a changed flow, given the caller's.  Totals keep all but the search path, or a
 * deployment from another time zone would move the bounds of their days.
 */
List *
totals_keep_settings(const Dataset *dataset, const Flow *old_flow, List *settings)
{
	if (dataset->totals_names == NIL || old_flow == NULL)
		return settings;
	return lappend(list_delete_last(list_copy(old_flow->settings)), llast(settings));
}

/*
 * Make the internal tables fit the stored query, which a migration may have widened; or raise an
 * error if they would lose anything.  Values are cast in the given time zone, or with NULL in the
 * flow's.  The caller saves the dataset.
 */
void
totals_settle(Dataset *dataset, const char *time_zone)
{
	List *flows = dataset->kind == DATASET_TOTALS ? flow_list(dataset->id) : NIL;
	const Flow *flow = flows != NIL ? linitial(flows) : NULL;
	bool is_new = dataset->totals_names == NIL;
	const Totals *totals;
	const Query *query;
	int guc_level;

	if (flow == NULL || flow->stalled != NULL)
		return;
	query = definition_load(flow->definition);
	if (is_new)
		*dataset = *match_names(dataset, NULL, query);
	totals = totals_compile(dataset, query, NIL);
	if (!is_new)
		refit_follow_enums(dataset, totals);
	if (!is_new && !refit_is_possible(dataset, totals))
		tables_refuse(dataset,
					  "a key or an aggregate has a type that its stored values do not fit");

	guc_level = NewGUCNestLevel();
	guc_override("TimeZone", time_zone ? time_zone : zone_of_flow(flow));
	refit_tables(dataset, totals);
	AtEOXact_GUC(false, guc_level);
	dataset->totals_terms = terms_of_shape(shape_take(query));
}
