/*
 * From the text of a script to its items in order, and from an error back to the text.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "catalog/access.h"
#include "script/dialect.h"
#include "script/load.h"
#include "script/render.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"

enum
{
	UNVISITED,
	VISITING,
	VISITED
};

/* The function's first arguments are script, pipeline, schema and variables, and it gives rows. */
Script *
script_from_arguments(FunctionCallInfo fcinfo, const char *function)
{
	Script *script = palloc0(sizeof(Script));
	ScriptSection *section = palloc0(sizeof(ScriptSection));
	List *path = fetch_search_path(false);

	access_begin(function);
	script->blame.script = arg_required_text(fcinfo, 0, "script");
	script->variables = PG_ARGISNULL(3) ? NULL : PG_GETARG_JSONB_P(3);
	script->search_path = pstrdup(namespace_search_path);
	(void) SplitIdentifierString(pstrdup(namespace_search_path), ',', &script->path_schemas);
	script->section = section;
	section->pipeline = arg_label(fcinfo, 1, "pipeline");
	section->schema = arg_label(fcinfo, 2, "schema");
	if (section->schema == NULL && path != NIL)
		section->schema = get_namespace_name(linitial_oid(path));
	if (script->variables != NULL && !JB_ROOT_IS_OBJECT(script->variables))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("variables must be an object"),
				errhint("Give it as in '{\"source\": \"raw.orders\"}'."));
	InitMaterializedSRF(fcinfo, 0);
	return script;
}

/*
 * Until the subtransaction ends, read names as that section does.  They are looked up in its schema
 * first, which need not exist yet.
 */
void
script_enter(Script *script, const ScriptSection *section)
{
	script->section = section;
	guc_override("search_path",
				 section->schema == NULL ?
					 script->search_path :
					 psprintf("%s%s%s", quote_identifier(section->schema),
							  *script->search_path ? ", " : "", script->search_path));
}

/* Errors that have no place of their own will be put at this token. */
void
script_blame(Script *script, int token)
{
	script->blame.offset = token_origin(script->tokens, token);
}

/* The arrows go the way of the rows, as they do for a cycle among stored datasets. */
static void
refuse_cycle(Script *script, const ScriptItem *item, List *path)
{
	List *names = list_make1(item->qualified);

	for (int i = list_length(path) - 1; list_nth(path, i) != item; i--)
		names = lappend(names, ((ScriptItem *) list_nth(path, i))->qualified);
	script_blame(script, item->statement.first);
	ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("datasets form a cycle: %s -> %s", strings_join(names, " -> "), item->qualified),
			errdetail("Each reads the one before it: %s reads %s.", item->qualified,
					  (char *) llast(names)),
			errhint("Change one of them, so that it no longer reads the one before it."));
}

/* Add an item to the order after those that it reads: a topological sort by depth-first search. */
static void
visit(Script *script, ScriptItem *item, List **path)
{
	check_stack_depth();
	if (item->visit == VISITING)
		refuse_cycle(script, item, *path);
	if (item->visit == VISITED)
		return;
	item->visit = VISITING;
	*path = lappend(*path, item);
	foreach_ptr(ScriptFlow, flow, item->flows)
	{
		script->section = flow->section;
		item->inputs = list_concat_unique_ptr(item->inputs, flow_inputs(script, flow));
	}
	foreach_ptr(ScriptItem, input, item->inputs)
		visit(script, input, path);
	*path = list_delete_last(*path);
	item->visit = VISITED;
	if (item->kind != ITEM_TEMPORARY_VIEW)
		script->order = lappend(script->order, item);
}

/*
 * Scan, parse and order a script.  Call in a subtransaction, and pass its errors to
 * script_rethrow().
 */
void
script_load(Script *script)
{
	const ScriptSection *first = script->section;
	List *path = NIL;

	guc_override("standard_conforming_strings", "on");
	script->tokens = tokens_scan(&script->blame, text_expand(&script->blame, script->variables));
	script_parse(script);
	foreach_ptr(ScriptItem, item, script->items)
		visit(script, item, &path);
	script->section = first;
	script->blame.offset = -1;
}

/* Raise the error again, with its place in the script. */
void
script_rethrow(const Script *script, ErrorData *error)
{
	int offset = blame_offset(&script->blame, error);

	if (offset >= 0)
	{
		const char *hint =
			spark_hint(script->blame.script, script->tokens, offset, error->sqlerrcode);

		error->hint = hint ? pstrdup(hint) : error->hint;
		blame_place(&script->blame, offset, error);
	}
	ReThrowError(error);
}
