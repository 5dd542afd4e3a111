/*
 * One flow on its way from the relations that it reads to those that have replaced them.
 *
 * Its query is first saved as text, with a MOVED_AWAITED entry for each relation in it.  The text
 * is then bound with the successors' names.  If that fails, or a relation is missing, the flow is
 * stalled, and the entries stay for another try.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "capture/log.h"
#include "catalog/definition.h"
#include "define/follower.h"
#include "define/migrate.h"
#include "define/rebind.h"
#include "define/respell.h"
#include "pipeline/graph.h"
#include "pipeline/replaced.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

/* NULL if the flow or its dataset's table is gone. */
Flow *
follower_flow(int32 dataset_id, int32 flow_id)
{
	const Dataset *dataset = dataset_by_id(dataset_id);

	if (dataset == NULL || !OidIsValid(dataset->owner))
		return NULL;
	return flow_by_id(dataset_id, flow_id);
}

/* NULL if there is none. */
MovedInput *
follower_entry(const Flow *flow, MovedKind kind, Oid relid)
{
	foreach_ptr(MovedInput, input, moved_list_of_kind(flow->id, kind))
	{
		if (input->relid == relid)
			return input;
	}
	return NULL;
}

/*
 * The flow's entry for a relation, or a new one, with the present name last among its names.  A
 * relation that has got an earlier name back has no claim to those in between.  Nothing is saved.
 */
MovedInput *
follower_describe(const Flow *flow, Oid relid)
{
	MovedInput *input = follower_entry(flow, MOVED_AWAITED, relid);
	const Source *source = source_by_relid(relid);
	const Reader *reader = source ? reader_get(flow->id, source->id) : NULL;
	char *schema = get_namespace_name(get_rel_namespace(relid));
	char *name = get_rel_name(relid);

	if (input == NULL)
		input = follower_entry(flow, MOVED_RENAMED, relid);
	if (input == NULL)
	{
		input = palloc(sizeof(MovedInput));
		*input = (MovedInput){flow->id, 0, flow->dataset_id, MOVED_RENAMED, relid};
	}
	for (int i = 0; i < list_length(input->names); i += 2)
	{
		if (string_equal(list_nth(input->names, i), schema) &&
			string_equal(list_nth(input->names, i + 1), name))
			input->names = list_truncate(input->names, i);
	}
	input->names = lappend(lappend(input->names, schema), name);
	input->owner = relation_owner(relid);
	input->relkind = get_rel_relkind(relid);
	if (reader != NULL && (reader->needs & NEED_WHOLE_ROWS))
		input->source_id = source->id;
	return input;
}

/* An entry for each relation that the flow's query names, whether it is saved or bound. */
List *
follower_inputs(const Flow *flow)
{
	List *inputs = moved_list_of_kind(flow->id, MOVED_AWAITED);
	List *relids;

	if (inputs != NIL || flow->stalled != NULL)
		return inputs;
	relids = definition_relations(internal_relation(flow->definition));
	if (flow->terms != NULL)
		relids =
			list_concat_unique_oid(relids, definition_relations(internal_relation(flow->terms)));
	foreach_oid(relid, relids)
		inputs = lappend(inputs, follower_describe(flow, relid));
	return inputs;
}

/*
 * Whoever owns a relation decides which rows its readers get and, by a view or a policy, what code
 * they run.  So a successor's owner must have had that power already.
 */
static bool
is_trusted(const Dataset *dataset, const MovedInput *input, Oid successor)
{
	bool is_gone = get_rel_relkind(input->relid) == '\0';
	Oid owner = relation_owner(successor);

	if (has_privs_of_role(owner, dataset->owner))
		return true;
	return has_privs_of_role(owner, is_gone ? input->owner : relation_owner(input->relid)) &&
		   (get_rel_relkind(successor) != RELKIND_VIEW || input->relkind == RELKIND_VIEW);
}

/* The relation that the flow should read in the input's place, or InvalidOid. */
Oid
follower_successor(const MovedInput *input)
{
	Oid successor = replaced_by(input);
	const Dataset *dataset = OidIsValid(successor) ? dataset_by_id(input->dataset_id) : NULL;
	const Dataset *replacing;

	if (dataset == NULL || !OidIsValid(dataset->owner) || successor == dataset->relid ||
		!is_trusted(dataset, input, successor))
		return InvalidOid;
	replacing = dataset_by_relid(successor);
	if (replacing == NULL)
		return successor;

	/* A table may give its name to a dataset that is made from it. */
	foreach_ptr(Dataset, below, graph_downstream(list_make1_oid(dataset->relid)))
	{
		if (below->id == replacing->id)
			return InvalidOid;
	}
	return dataset_delivers(replacing) ? InvalidOid : successor;
}

/* What the input is to be bound to now, or InvalidOid.  A stream goes wherever its log is. */
Oid
follower_target(const MovedInput *input)
{
	Oid successor;

	if (input->source_id != 0)
	{
		const Source *source = source_by_id(input->source_id);

		return source ? source->relid : InvalidOid;
	}
	successor = follower_successor(input);
	if (OidIsValid(successor))
		return successor;
	return get_rel_relkind(input->relid) != '\0' ? input->relid : InvalidOid;
}

/* A relation's name as respell_definition() writes it, whatever quote_all_identifiers says. */
static char *
spell(Oid relid)
{
	SavedRole saved;
	char *name;

	role_enter_internal(&saved);
	name = relation_name(relid);
	role_leave(&saved);
	return name;
}

/* Save the query, unless it is saved.  The caller has locked the dataset. */
void
follower_save_query(const Flow *flow)
{
	char *sql;

	if (flow->stalled != NULL || moved_list_of_kind(flow->id, MOVED_AWAITED) != NIL)
		return;
	sql = respell_definition(flow->definition);
	foreach_ptr(MovedInput, input, follower_inputs(flow))
	{
		input->kind = MOVED_AWAITED;
		input->spelling = spell(input->relid);
		input->query = sql;
		input->functions = rebind_functions(definition_peek(flow->definition));
		moved_save(input);
	}
}

/* Turn the entries to their targets, and return the query with those.  NULL if one is missing. */
static char *
turn_to_targets(const Flow *flow, List **replaced)
{
	List *inputs = moved_list_of_kind(flow->id, MOVED_AWAITED);
	List *targets = NIL;
	List *from = NIL;
	List *to = NIL;

	foreach_ptr(MovedInput, input, inputs)
		targets = lappend_oid(targets, follower_target(input));
	if (inputs == NIL || list_member_oid(targets, InvalidOid))
		return NULL;

	/* A target is known by its present name alone. */
	foreach_ptr(MovedInput, input, moved_list_of_kind(flow->id, MOVED_RENAMED))
	{
		if (list_member_oid(targets, input->relid))
			moved_delete(input);
	}
	foreach_ptr(MovedInput, input, inputs)
	{
		Oid target = list_nth_oid(targets, foreach_current_index(input));

		from = lappend(from, input->spelling);
		to = lappend(to, spell(target));
		if (target == input->relid)
			continue;
		*replaced = lappend(*replaced, llast(to));

		/* The flow may still read the old relation through a view. */
		if (get_rel_relkind(input->relid) != '\0' && !list_member_oid(targets, input->relid))
			moved_save(&(MovedInput){flow->id, 0, flow->dataset_id, MOVED_RENAMED, input->relid,
									 input->owner, input->relkind, input->names});
		input->relid = target;
		input->owner = relation_owner(target);
		input->relkind = get_rel_relkind(target);
		input->names =
			list_make2(get_namespace_name(get_rel_namespace(target)), get_rel_name(target));
		moved_save(input);
	}
	return respell(((MovedInput *) linitial(inputs))->query, from, to);
}

/* The query is bound, so only the names that its relations no longer have are worth keeping. */
static void
forget_query(const Flow *flow)
{
	foreach_ptr(MovedInput, input, moved_list_of_kind(flow->id, MOVED_AWAITED))
	{
		input->kind = MOVED_RENAMED;
		input->spelling = input->query = NULL;
		input->functions = NIL;
		input->source_id = 0;
		if (string_equal(linitial(input->names),
						 get_namespace_name(get_rel_namespace(input->relid))) &&
			string_equal(lsecond(input->names), get_rel_name(input->relid)))
			moved_delete(input);
		else
			moved_save(input);
	}
}

/*
 * Bind the saved query, which stalls the flow if it does not fit.  Returns false, and does nothing,
 * if a relation is missing.  The caller has locked the dataset.
 */
bool
follower_bind(const Flow *flow)
{
	List *replaced = NIL;
	const char *sql = turn_to_targets(flow, &replaced);

	if (sql == NULL)
		return false;
	if (!migrate_flow(
			flow->dataset_id, flow->id, sql,
			((MovedInput *) linitial(moved_list_of_kind(flow->id, MOVED_AWAITED)))->functions,
			replaced != NIL ? psprintf("%s was replaced", strings_join(replaced, ", ")) :
							  "what it reads is back"))
		return true;
	forget_query(flow);
	return true;
}
