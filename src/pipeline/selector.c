/*
 * Selectors: lists of datasets, pipelines and schemas.
 *
 * A word that stands for many datasets selects those of them that the caller may work on.  One
 * that names a dataset outright is an error if the caller may not.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "pipeline/graph.h"
#include "pipeline/selector.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"

typedef struct Resolver
{
	Selection selection;
	bool must_own;
	List *all;			 /* read when first needed */
	List *upstream_ends; /* the tables whose downstream is selected too */
} Resolver;

static List *
split_words(const char *selector)
{
	List *words = NIL;
	const char *start = selector;
	bool is_quoted = false;

	for (const char *c = selector;; c++)
	{
		is_quoted ^= *c == '"';
		if (*c != '\0' && (is_quoted || (*c != ',' && !scanner_isspace(*c))))
			continue;
		if (c > start)
			words = lappend(words, pnstrdup(start, c - start));
		if (*c == '\0')
			return words;
		start = c + 1;
	}
}

static List *
all_datasets(Resolver *resolver)
{
	if (resolver->all == NIL)
		resolver->all = dataset_all();
	return resolver->all;
}

static bool
is_allowed(const Resolver *resolver, const Dataset *dataset)
{
	return resolver->must_own ? relation_is_owned(dataset->relid) :
								relation_is_visible(dataset->relid);
}

/* Returns whether the caller may work on any of them. */
static bool
select_allowed(Resolver *resolver, List *datasets)
{
	Selection *selection = &resolver->selection;
	bool found = false;

	foreach_ptr(Dataset, dataset, datasets)
	{
		if (!is_allowed(resolver, dataset))
			continue;
		found = true;
		if (!bms_is_member(dataset->id, selection->ids))
			selection->datasets = lappend(selection->datasets, dataset);
		selection->ids = bms_add_member(selection->ids, dataset->id);
	}
	return found;
}

static bool
is_any_allowed(const Resolver *resolver, List *datasets)
{
	foreach_ptr(Dataset, dataset, datasets)
	{
		if (is_allowed(resolver, dataset))
			return true;
	}
	return false;
}

/* A superuser may work on any dataset, but here only those of superusers count as its own. */
static bool
is_any_own(const Resolver *resolver, List *datasets)
{
	if (!superuser())
		return is_any_allowed(resolver, datasets);
	foreach_ptr(Dataset, dataset, datasets)
	{
		if (superuser_arg(dataset->owner))
			return true;
	}
	return false;
}

/*
 * Does a word mean "datasets" rather than "others", which go by the same name?  Anyone can name a
 * pipeline or a schema, so a group with none of the caller's datasets never hides one that has
 * some.
 */
static bool
takes_precedence(const Resolver *resolver, List *datasets, List *others)
{
	return is_any_own(resolver, datasets) ||
		   (is_any_allowed(resolver, datasets) && !is_any_own(resolver, others));
}

/* The datasets of the pipeline of that name, or else of the schema. */
static List *
find_group(Resolver *resolver, const char *word)
{
	List *parts = name_split(word);
	const char *name = list_length(parts) == 1 ? linitial(parts) : word;
	Oid schema = get_namespace_oid(name, true);
	List *in_pipeline = NIL;
	List *in_schema = NIL;

	foreach_ptr(Dataset, dataset, all_datasets(resolver))
	{
		if (strcmp(dataset_pipeline(dataset), name) == 0)
			in_pipeline = lappend(in_pipeline, dataset);
		if (get_rel_namespace(dataset->relid) == schema)
			in_schema = lappend(in_schema, dataset);
	}
	return in_schema == NIL || takes_precedence(resolver, in_pipeline, in_schema) ? in_pipeline :
																					in_schema;
}

static void
report_no_match(const char *word)
{
	List *names = NIL;

	foreach_ptr(Dataset, dataset, access_visible_datasets())
		names = lappend(lappend(names, dataset->name), dataset_pipeline(dataset));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("no pipeline, schema or dataset matches \"%s\"", word),
			names != NIL ? errhint("The nearest names are: %s.", names_nearest(word, names)) :
						   errhint("No dataset has been defined that you may see."));
}

/* The dataset that a bare word would name on the search path, as a list of one or none. */
static List *
find_namesake(const char *word)
{
	Oid relid = RangeVarGetRelid(name_to_range_var(word), NoLock, true);
	Dataset *dataset = OidIsValid(relid) ? dataset_by_relid(relid) : NULL;

	return dataset ? list_make1(dataset) : NIL;
}

/* Select what one word names: a pipeline or schema, a dataset, a sink, or with + a plain table. */
static void
resolve_word(Resolver *resolver, const char *word, bool with_downstream)
{
	bool is_bare = list_length(name_split(word)) == 1;
	List *datasets = is_bare ? find_group(resolver, word) : NIL;
	bool is_group = datasets != NIL && takes_precedence(resolver, datasets, find_namesake(word));
	Oid relid = InvalidOid;
	Dataset *named = NULL;

	if (!is_group)
	{
		relid = RangeVarGetRelid(name_to_range_var(word), NoLock, true);
		named = OidIsValid(relid) ? dataset_by_relid(relid) : access_find_sink(word);
	}

	if (named != NULL)
	{
		datasets = list_make1(named);
		resolver->selection.named_ids = bms_add_member(resolver->selection.named_ids, named->id);
	}
	else if (OidIsValid(relid) && with_downstream)
	{
		/* A plain table, for what reads it. */
		resolver->upstream_ends = lappend_oid(resolver->upstream_ends, relid);
		return;
	}
	if (datasets == NIL && !is_bare)
		datasets = find_group(resolver, word);
	if (datasets == NIL)
		report_no_match(word);

	if (!select_allowed(resolver, datasets))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				named ? errmsg("must be owner of dataset %s", named->name) :
						errmsg("must be owner of a dataset in \"%s\"", word));
	if (with_downstream)
	{
		foreach_ptr(Dataset, dataset, datasets)
			resolver->upstream_ends = lappend_oid(resolver->upstream_ends, dataset->relid);
	}
}

/* Without must_own, it is enough to see a dataset.  This takes no locks. */
Selection
selector_resolve(const char *selector, bool must_own)
{
	Resolver resolver = {.must_own = must_own};
	List *words = split_words(selector);

	if (words == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the selector is empty"),
				errhint("Name datasets, pipelines or schemas, or use '*' for all."));
	foreach_ptr(char, word, words)
	{
		size_t length = strlen(word);
		bool with_downstream = length > 1 && word[length - 1] == '+';

		word[length - with_downstream] = '\0';
		if (strcmp(word, "*") == 0)
			(void) select_allowed(&resolver, all_datasets(&resolver));
		else
			resolve_word(&resolver, word, with_downstream);
	}
	if (resolver.upstream_ends != NIL)
		(void) select_allowed(&resolver, graph_downstream(resolver.upstream_ends));
	return resolver.selection;
}
