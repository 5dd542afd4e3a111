/*
 * Remembering which statements a dataset was deployed from, and dlt.diff(), which asks.
 *
 * A dry run tells more, but needs the owner's rights and takes a deployment's locks.  A developer
 * who compares files with production should need neither.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "catalog/flow.h"
#include "pipeline/replaced.h"
#include "script/apply.h"
#include "script/digest.h"
#include "script/load.h"
#include "script/render.h"
#include "script/view.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/extension.h"
#include "util/relation.h"

typedef struct Comparison
{
	Script *script;
	ReturnSetInfo *result;
	const ScriptItem *view; /* that is being compared */
	bool is_same;
} Comparison;

CHECKED_FUNCTION_INFO_V1(dlt_diff);

static uint64
hash_text(uint64 seed, const char *text)
{
	return text ? hash_bytes_extended((const uint8 *) text, (int) strlen(text) + 1, seed) : seed;
}

/* Quoted names are hashed as they stand, since long ones are cut short and may be strings. */
static uint64
hash_statement(const Tokens *tokens, Span statement, const ScriptSection *section)
{
	uint64 hash = hash_text(hash_text(1, section->schema), section->pipeline);

	for (int i = statement.first; i < statement.end; i++)
	{
		const ScriptToken *token = &tokens->all[i];

		hash = token->kind == TOKEN_WORD ?
				   hash_text(hash, token->value) :
				   hash_bytes_extended((const uint8 *) tokens->text->bytes.data + token->start,
									   token->end - token->start, hash);
	}
	return hash;
}

/*
 * A hash of an item's statements, which is never 0.  Layout, comments, the case of words and the
 * order of statements do not count.
 */
static int64
item_digest(const Script *script, const ScriptItem *item)
{
	uint64 digest = hash_statement(script->tokens, item->statement, item->section);

	foreach_ptr(ScriptFlow, flow, item->flows)
		digest += hash_statement(script->tokens, flow->statement, flow->section);
	foreach_ptr(ScriptItem, view, temporary_views(item->inputs))
		digest += hash_statement(script->tokens, view->statement, view->section);
	return (int64) (digest | 1);
}

/* Store an item's digest.  The item has just been applied, so its dataset is locked. */
void
digest_record(const Script *script, const ScriptItem *item)
{
	Dataset *dataset = apply_find_dataset(item);
	int64 digest = item_digest(script, item);

	if (dataset == NULL || dataset->script_digest == digest)
		return;
	dataset->script_digest = digest;
	dataset_save(dataset);
}

static void
compare_view(void *arg)
{
	Comparison *self = arg;

	self->is_same = apply_view_is_current(self->script, self->view);
}

/*
 * Has another table taken the name of an input?  The same statements would then bind differently.
 */
static bool
has_replaced_input(const Dataset *dataset)
{
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		Backlog backlog;

		if (flow->stalled != NULL || OidIsValid(replaced_find_usurper(flow)))
			return true;
		foreach_ptr(Reader, reader, reader_list_of_flow(flow->id))
		{
			if (replaced_has_stopped(dataset, flow, reader, &backlog))
				return true;
		}
	}
	return false;
}

static const char *
item_status(Comparison *self, const ScriptItem *item)
{
	Oid relid = apply_find_relation(item);
	const Dataset *dataset = OidIsValid(relid) ? dataset_by_relid(relid) : NULL;
	ErrorData *error;

	if (!OidIsValid(relid))
		return "new";
	if (!relation_is_owned(relid) &&
		pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		return "unknown";
	if (item->kind != ITEM_VIEW)
	{
		if (dataset == NULL || dataset->script_digest != item_digest(self->script, item))
			return "modified";
		return has_replaced_input(dataset) ? "modified" : "unchanged";
	}

	/* A query that cannot be read yet is not that of the view. */
	self->view = item;
	self->is_same = false;
	error = attempt_anything(compare_view, self);
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return self->is_same ? "unchanged" : "modified";
}

static void
compare(void *arg)
{
	Comparison *self = arg;

	script_load(self->script);
	foreach_ptr(ScriptItem, item, self->script->order)
		tuplestore_putvalues(self->result->setResult, self->result->setDesc,
							 (Datum[]){CStringGetTextDatum(item->qualified),
									   CStringGetTextDatum(item_status(self, item))},
							 (bool[]){false, false});
}

Datum
dlt_diff(PG_FUNCTION_ARGS)
{
	Comparison self = {script_from_arguments(fcinfo, "diff"), (ReturnSetInfo *) fcinfo->resultinfo};
	ErrorData *error = attempt_anything(compare, &self);

	if (error != NULL)
		script_rethrow(self.script, error);
	return (Datum) 0;
}
