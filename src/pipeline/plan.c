/*
 * A dataset's flows, made ready to run.
 *
 * Making a plan checks the owner's rights and the capture triggers, and compiles a view.  Plans
 * are cached until anything that they rest on is invalidated, grants and role memberships
 * included, so a refresh with nothing to do repeats none of that.  Between refreshes, the plans
 * that were used longest ago are dropped until the rest fit in dlt.plan_cache_size.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "capture/extensions.h"
#include "capture/hypertable.h"
#include "capture/log.h"
#include "capture/member.h"
#include "capture/placeholder.h"
#include "capture/readers.h"
#include "catalog/definition.h"
#include "catalog/expectation.h"
#include "cdc/ledger.h"
#include "ivm/depend/fingerprint.h"
#include "ivm/step/state.h"
#include "pipeline/gain.h"
#include "pipeline/gate.h"
#include "pipeline/graph.h"
#include "pipeline/plan.h"
#include "pipeline/repair.h"
#include "pipeline/replaced.h"
#include "shmem/activity.h"
#include "shmem/wake.h"
#include "source/message/stream.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/settings.h"
#include "util/walk.h"

/* The tables that a dataset's flows read. */
typedef struct Inputs
{
	List *plain;
	List *datasets;
} Inputs;

typedef struct CacheEntry
{
	Oid relid;
	bool is_valid;
	bool is_being_built;
	uint64 last_use;
	Size size; /* with its statements; 0 if it has been used since that was measured */
	MemoryContext context;
	List *flows;
	List *inputs;	  /* for each table that is read, the list of its members */
	Inputs roots;	  /* those tables themselves */
	List *relations;  /* whose invalidation is the plan's */
	List *compressed; /* the inputs that were hypertables with compression */
	List *types;	  /* whose invalidation is the plan's, by their hashes in the catalog cache */
	bool rests_on_any_type;
} CacheEntry;

static HTAB *cache = NULL;
static bool has_obsolete = false;
static uint64 use_count = 0;

static void
invalidate_relation(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS status;
	CacheEntry *entry;

	hash_seq_init(&status, cache);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		if (entry->is_valid && (!OidIsValid(relid) || entry->is_being_built ||
								list_member_oid(entry->relations, relid)))
		{
			entry->is_valid = false;
			has_obsolete = true;
		}
	}
}

static void
invalidate_all(Datum arg, int cache_id, uint32 hash)
{
	invalidate_relation(arg, InvalidOid);
}

/* Each table has a row type, so a session that makes temporary tables comes here all the time. */
static void
invalidate_type(Datum arg, int cache_id, uint32 hash)
{
	HASH_SEQ_STATUS status;
	CacheEntry *entry;

	hash_seq_init(&status, cache);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		if (entry->is_valid && (hash == 0 || entry->is_being_built || entry->rests_on_any_type ||
								list_member_int(entry->types, (int) hash)))
		{
			entry->is_valid = false;
			has_obsolete = true;
		}
	}
}

void
plan_init(void)
{
	const int caches[] = {PROCOID,			OPEROID,		ENUMOID,	 COLLOID,  AUTHOID,
						  NAMESPACEOID,		AUTHMEMROLEMEM, DATABASEOID, AGGFNOID, AMPROCNUM,
						  CASTSOURCETARGET, TSCONFIGOID,	TSCONFIGMAP, TSDICTOID};
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};

	cache = hash_create("dlt plans", 64, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(invalidate_relation, (Datum) 0);
	CacheRegisterSyscacheCallback(TYPEOID, invalidate_type, (Datum) 0);
	for (size_t i = 0; i < lengthof(caches); i++)
		CacheRegisterSyscacheCallback(caches[i], invalidate_all, (Datum) 0);
}

/* Check that the owner may read the tables.  The executor does too, but an idle refresh never runs
 * it. */
static void
check_rights(Query *query, Oid owner)
{
	foreach_node(Query, level, query_levels(query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (rte->rtekind == RTE_RELATION &&
				pg_attribute_aclcheck_all(rte->relid, owner, ACL_SELECT, ACLMASK_ANY) !=
					ACLCHECK_OK)
				relation_require_rights(rte->relid, owner, ACL_SELECT);
		}
	}
}

static char *
describe_replaced_input(const Flow *flow)
{
	Oid usurper = replaced_find_usurper(flow);

	if (!OidIsValid(usurper))
		return NULL;
	return psprintf("%s has been replaced, and flow \"%s\" still reads the renamed one; define it "
					"again, by the name of the one that it should read",
					relation_name(usurper), flow->name);
}

static char *
sign_query(Query *query)
{
	const Fingerprint *fingerprint = fingerprint_take(list_make1(copyObject(query)));

	return psprintf("%u/" UINT64_FORMAT, string_checksum(fingerprint->outline.data),
					fingerprint->details);
}

/* Is it a flow of apply_changes that reads CHANGES? */
bool
plan_is_mirror(const FlowPlan *plan)
{
	return plan->flow->kind == FLOW_APPLY_CHANGES && streams_have_changes(plan->streams);
}

/* Does the flow's query read anything but tables? */
bool
plan_has_calls(const FlowPlan *plan)
{
	foreach_ptr(SourcePlan, source, plan->sources)
	{
		if (source->calls != NIL)
			return true;
	}
	return false;
}

/* Let each source that the flow reads check its rights, and add what it needs to the plan. */
static void
plan_sources(FlowPlan *plan, const Dataset *dataset)
{
	plan->sources = sources_of_query(plan->query, plan->streams);
	plan->messages = messages_find(plan->query, plan->streams);
	foreach_ptr(SourcePlan, source, plan->sources)
	{
		if (source->routine->plan != NULL)
			source->routine->plan(plan, source, dataset);
	}
	foreach_ptr(Stream, stream, plan->streams)
	{
		/* A mirror's changes are right only as a whole, so they cannot be written in parts. */
		if (stream->quarantines && plan_is_mirror(plan) && stream->source->read_alone == NULL)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot use on_error => 'quarantine' in flow \"%s\" of %s, which applies CHANGES",
					plan->flow->name, dataset->name),
				errhint("Give that stream a flow of its own."));
		plan->isolates_rows |= stream->quarantines;
	}
}

/* The stored conditions of a dataset's expectations. */
static List *
load_conditions(const Dataset *dataset)
{
	List *conditions = NIL;

	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
		conditions = lappend(conditions, definition_load(expectation->definition));
	return conditions;
}

/* Plan one flow, as the dataset's owner and under the flow's settings. */
static FlowPlan *
plan_flow(const Dataset *dataset, Flow *flow)
{
	FlowPlan *plan = palloc0(sizeof(FlowPlan));
	MemoryContext of_query =
		AllocSetContextCreate(CurrentMemoryContext, "dlt query", ALLOCSET_START_SMALL_SIZES);
	MemoryContext previous;
	SavedRole saved;

	role_enter(dataset->owner, flow->settings, &saved);
	plan->flow = flow;
	previous = MemoryContextSwitchTo(of_query);
	plan->query = definition_load(flow->definition);
	MemoryContextSwitchTo(previous);
	check_rights(plan->query, dataset->owner);
	plan->trouble = describe_replaced_input(flow);
	if (flow->is_exact)
		plan->signature = sign_query(plan->query);
	if (flow->kind == FLOW_SNAPSHOT && flow->terms != NULL)
		check_rights(definition_load(flow->terms), dataset->owner);
	if (dataset->kind == DATASET_TOTALS && flow->stalled == NULL)
	{
		plan->totals = totals_compile(dataset, plan->query, load_conditions(dataset));
		plan->query = plan->totals->rows;
	}
	if (flow->kind == FLOW_VIEW)
	{
		plan->view = view_compile(plan->query, dataset, load_conditions(dataset));
		plan->demands = plan->view->demands;
	}
	else if (flow->kind == FLOW_ROUTE || flow->kind == FLOW_STORES)
	{
		plan->watch = view_compile_query(plan->query, dataset->id, dataset->owner);
		plan->demands = plan->watch->demands;
	}
	else if (flow->kind != FLOW_PUBLISH)
		plan->streams = stream_find(plan->query, NULL);
	plan_sources(plan, dataset);
	plan->gained = gains_of_tables(dataset, flow, plan->query);
	role_leave(&saved);

	/* Only rebuilding and verifying need a view's query, but a source's calls point into it. */
	if (plan->view != NULL && !plan_has_calls(plan))
	{
		plan->view->definition = flow->definition;
		plan->query = plan->view->query = NULL;
		MemoryContextDelete(of_query);
	}
	return plan;
}

/* Refuse to write a dataset one of whose flows could not follow a change of what it reads. */
void
plan_refuse_stalled(const Dataset *dataset)
{
	const Flow *flow = flow_find_stalled(dataset->id);

	if (flow != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s", flow->stalled),
				errhint("Dataset %s keeps its rows until then, and changes wait for it.",
						dataset->name));
}

/* A FlowPlan for each flow that is not stalled, from the catalog as it stands.  This changes
 * nothing. */
List *
plan_build(const Dataset *dataset)
{
	List *flows = NIL;

	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (flow->stalled == NULL)
			flows = lappend(flows, plan_flow(dataset, flow));
	}
	return flows;
}

void
plan_set_readers(const Dataset *dataset, List *flows)
{
	foreach_ptr(FlowPlan, plan, flows)
		readers_set(dataset->id, plan->flow->id, dataset->owner, plan->demands);
}

/* Put back the links from our objects to the dataset, which a restore loses. */
static void
attach_internal_objects(const Dataset *dataset, List *flows)
{
	List *names = ledger_table_names(dataset);

	foreach_ptr(FlowPlan, plan, flows)
		names = lappend(lappend(names, plan->flow->definition), plan->flow->terms);
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
		names = lappend(names, expectation->definition);
	foreach_ptr(char, name, names)
	{
		if (name != NULL && OidIsValid(internal_relation(name)))
			relation_attach_to(internal_relation(name), dataset->relid);
	}
	foreach_oid(relid, tables_list(dataset))
		relation_attach_to(relid, dataset->relid);
	states_follow_dataset(dataset);
}

static void
add_inputs(Inputs *inputs, const Flow *flow)
{
	foreach_oid(relid, graph_flow_inputs(flow))
	{
		if (dataset_by_relid(relid) == NULL)
			inputs->plain = lappend_oid(inputs->plain, relid);
		else
			inputs->datasets = lappend_oid(inputs->datasets, relid);
	}
}

/* Note the relations and types whose invalidation makes a flow's plan obsolete. */
static void
note_dependencies(CacheEntry *entry, const FlowPlan *plan)
{
	Oid definition = internal_relation(plan->flow->definition);
	const ViewPlan *compiled = plan->view ? plan->view : plan->watch;

	entry->relations = lappend_oid(entry->relations, definition);
	if (compiled != NULL)
		entry->relations = list_concat(entry->relations, compiled->relations);
	else
		entry->relations = list_concat(entry->relations, definition_relations(definition));
	if (plan->view == NULL || plan->view->rests_on_any_type)
		entry->rests_on_any_type = true;
	else
	{
		foreach_oid(type, plan->view->types)
			entry->types = lappend_int(
				entry->types, (int) GetSysCacheHashValue1(TYPEOID, ObjectIdGetDatum(type)));
	}
	add_inputs(&entry->roots, plan->flow);
	foreach_oid(relid, graph_flow_inputs(plan->flow))
	{
		entry->inputs = lappend(entry->inputs, member_list(relid));
		entry->relations = list_concat(entry->relations, llast(entry->inputs));
	}
	foreach_ptr(Reader, reader, reader_list_of_flow(plan->flow->id))
	{
		Log log;

		if (log_find(reader->source_id, &log))
			entry->relations = lappend_oid(entry->relations, log.table);
	}
}

static bool
check_readers(const Dataset *dataset, List *flows)
{
	bool is_settled = true;

	foreach_ptr(FlowPlan, plan, flows)
		is_settled &= readers_check(dataset, plan->flow->id, plan->demands);
	return is_settled;
}

/*
 * Have capture brought into line with the plans, without locking out any writer ourselves.  Returns
 * whether it is.  Until then a view or a route reads its tables whole, which a stream cannot do.
 */
static bool
settle_readers(const Dataset *dataset, List *flows)
{
	if (check_readers(dataset, flows))
		return true;
	repair_readers(dataset);
	if (check_readers(dataset, flows))
		return true;
	foreach_ptr(FlowPlan, plan, flows)
	{
		foreach_ptr(Demand, demand, plan->demands)
		{
			if (demand->is_pending && dataset_is_streaming(dataset))
				ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("could not start to capture the changes of %s",
							   relation_name(demand->relid)),
						errdetail("That takes a free background worker, and a moment at which no "
								  "transaction is writing the table."),
						errhint("Try again, or lock the table in SHARE ROW EXCLUSIVE mode first."));
			plan->awaits_capture |= demand->is_pending;
		}
		plan->needs_polling = plan->awaits_capture;
	}
	repair_readers_at_commit(dataset);
	return false;
}

static List *
list_compressed(const CacheEntry *entry)
{
	List *relids = NIL;

	foreach_ptr(List, members, entry->inputs)
	{
		if (table_is_compressed(linitial_oid(members)))
			relids = lappend_oid(relids, linitial_oid(members));
	}
	return relids;
}

/*
 * Fill the cache entry.  It is marked valid first, so that an invalidation that arrives while it is
 * being built is not lost.
 */
static void
build(CacheEntry *entry, const Dataset *dataset, bool starts_over)
{
	MemoryContext previous = MemoryContextSwitchTo(entry->context);

	MemoryContextReset(entry->context);
	entry->inputs = entry->types = NIL;
	entry->roots = (Inputs){NIL};
	entry->rests_on_any_type = false;
	entry->relations = list_make1_oid(dataset->relid);
	entry->is_valid = entry->is_being_built = true;
	plan_refuse_stalled(dataset);
	entry->flows = plan_build(dataset);

	/* A view can start again by itself; a stream would take the rows that it has a second time. */
	foreach_ptr(FlowPlan, plan, entry->flows)
	{
		if (dataset_is_streaming(dataset) && !starts_over &&
			!readers_are_set(plan->flow->id, plan->demands))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the change log that flow \"%s\" of %s reads is missing",
						   plan->flow->name, dataset->name),
					errhint("To start over, refresh with full_refresh => true."));
	}

	/* The next refresh has to look at the readers again. */
	if (!settle_readers(dataset, entry->flows) || placeholders_are_left(dataset->id))
	{
		entry->is_valid = false;
		has_obsolete = true;
	}
	attach_internal_objects(dataset, entry->flows);
	foreach_ptr(FlowPlan, plan, entry->flows)
		note_dependencies(entry, plan);
	entry->compressed = list_compressed(entry);
	entry->is_being_built = false;
	MemoryContextSwitchTo(previous);
}

static void
lock_inputs(const CacheEntry *entry)
{
	foreach_ptr(List, members, entry->inputs)
		member_lock_for_reading(linitial_oid(members), members);
}

/* This takes no lock. */
static Inputs
list_inputs(const Dataset *dataset)
{
	const CacheEntry *entry = hash_search(cache, &dataset->relid, HASH_FIND, NULL);
	Inputs inputs = {NIL};

	if (entry != NULL && entry->is_valid && !entry->is_being_built)
		return (Inputs){list_copy(entry->roots.plain), list_copy(entry->roots.datasets)};
	foreach_ptr(Flow, flow, flow_list(dataset->id))
		add_inputs(&inputs, flow);
	return inputs;
}

/*
 * Returns false if locks were let go.  A table that was replaced meanwhile is among those, since it
 * is about to be dropped.
 */
static bool
pass_inputs(const Dataset *dataset, List *refreshed, List **held)
{
	uint64 invalidations = SharedInvalidMessageCounter;
	Inputs inputs = list_inputs(dataset);
	bool has_all = true;

	activity_set_dataset(dataset->id);
	foreach_oid(relid, inputs.plain)
		has_all = has_all && gate_pass_table(relid, held);
	foreach_oid(relid, inputs.datasets)
		has_all = has_all && (list_member_oid(refreshed, relid) || gate_pass_dataset(relid, held));
	AcceptInvalidationMessages();
	if (invalidations == SharedInvalidMessageCounter ||
		equal(inputs.plain, list_inputs(dataset).plain))
		return has_all;
	gate_release(held);
	return false;
}

/* Lock what a refresh of these datasets will read, before the datasets themselves; see gate.c. */
void
plan_lock_plain_inputs(List *datasets)
{
	List *refreshed = NIL;
	List *held = NIL;
	int passed = 0;

	foreach_ptr(Dataset, dataset, datasets)
		refreshed = lappend_oid(refreshed, dataset->relid);
	while (passed < list_length(datasets))
		passed = pass_inputs(list_nth(datasets, passed), refreshed, &held) ? passed + 1 : 0;
}

/*
 * The flows of a locked dataset, with their readers checked and their inputs locked.  Call this
 * before taking the snapshot.  The result lasts until the next call for this dataset, or the next
 * plan_free_obsolete().
 */
List *
plan_get(const Dataset *dataset, bool starts_over)
{
	bool found;
	CacheEntry *entry = hash_search(cache, &dataset->relid, HASH_ENTER, &found);

	if (!found)
		*entry = (CacheEntry){.relid = dataset->relid};
	if (entry->context == NULL)
		entry->context =
			AllocSetContextCreate(CacheMemoryContext, "dlt plan", ALLOCSET_START_SMALL_SIZES);

	entry->last_use = ++use_count;
	entry->size = 0;

	/* Locking takes in invalidations.  A plan that is still being built met an error. */
	if (entry->is_valid && !entry->is_being_built)
		lock_inputs(entry);
	if (!entry->is_valid || entry->is_being_built ||
		!equal(entry->compressed, list_compressed(entry)))
	{
		build(entry, dataset, starts_over);
		lock_inputs(entry);
	}

	foreach_ptr(FlowPlan, plan, entry->flows)
	{
		foreach_ptr(Demand, demand, plan->demands)
			plan->needs_polling |= hypertable_follow_chunks(demand->relid);
	}

	relation_refuse_if_being_written(dataset->relid);
	foreach_ptr(List, members, entry->inputs)
	{
		foreach_oid(member, members)
			relation_refuse_if_being_written(member);
	}
	return entry->flows;
}

/* Must a mirror read its tables again, since its query would now give other rows? */
bool
plan_must_reread(const FlowPlan *plan)
{
	const char *stored = plan->flow->signature;

	return plan->flow->must_reread ||
		   (plan->signature != NULL && stored != NULL && strcmp(plan->signature, stored) != 0);
}

/* NULL if none of the plans is of a flow of that name. */
const FlowPlan *
plan_find(List *flows, const char *name)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (strcmp(plan->flow->name, name) == 0)
			return plan;
	}
	return NULL;
}

/* Call on changing a dataset's flows or expectations. */
void
plan_invalidate(const Dataset *dataset)
{
	CacheInvalidateRelcacheByRelid(dataset->relid);
	wake_for_definitions();
}

/* Save a locked dataset whose definition has changed. */
void
plan_redefine(Dataset *dataset)
{
	dataset->script_digest = 0;
	dataset_save(dataset);
	plan_invalidate(dataset);
}

static Size
entry_size(CacheEntry *entry)
{
	if (entry->size > 0)
		return entry->size;
	entry->size = MemoryContextMemAllocated(entry->context, true);
	foreach_ptr(FlowPlan, plan, entry->flows)
	{
		if (plan->view != NULL)
			entry->size += statement_cache_size(plan->view->statements);
	}
	return entry->size;
}

static int
compare_latest_first(const ListCell *a, const ListCell *b)
{
	return ((CacheEntry *) lfirst(a))->last_use > ((CacheEntry *) lfirst(b))->last_use ? -1 : 1;
}

/* Make obsolete the plans that do not fit in the cache beside those that were used after them. */
static void
evict(void)
{
	HASH_SEQ_STATUS status;
	CacheEntry *entry;
	List *entries = NIL;
	uint64 room = (uint64) dlt_plan_cache_size * 1024;
	uint64 total = 0;

	hash_seq_init(&status, cache);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		/* A plan that is still being built met an error. */
		if (entry->is_being_built)
			entry->is_valid = false;
		has_obsolete |= !entry->is_valid;
		if (!entry->is_valid)
			continue;
		total += entry_size(entry);
		entries = lappend(entries, entry);
	}
	if (total > room)
		list_sort(entries, compare_latest_first);
	for (; total > room; entries = list_delete_last(entries))
	{
		entry = llast(entries);
		total -= entry->size;
		entry->is_valid = false;
		has_obsolete = true;
	}
	list_free(entries);
}

/* Also frees the plans that the cache has no room for.  No plan may be in use. */
void
plan_free_obsolete(void)
{
	HASH_SEQ_STATUS status;
	CacheEntry *entry;

	evict();
	if (!has_obsolete)
		return;
	has_obsolete = false;
	hash_seq_init(&status, cache);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		if (entry->is_valid)
			continue;
		if (entry->context != NULL)
			MemoryContextDelete(entry->context);
		(void) hash_search(cache, &entry->relid, HASH_REMOVE, NULL);
	}
}
