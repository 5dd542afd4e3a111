/*
 * A script of Pipeline SQL, parsed.
 */
#ifndef DLT_SCRIPT_H
#define DLT_SCRIPT_H

#include "catalog/expectation.h"
#include "define/request.h"
#include "script/tokens.h"

typedef enum ItemKind
{
	ITEM_TARGET, /* flows lead into it, but the script does not declare it */
	ITEM_STREAMING_TABLE,
	ITEM_MATERIALIZED_VIEW,
	ITEM_VIEW,
	ITEM_TEMPORARY_VIEW
} ItemKind;

/* Can flows of their own lead into such an item? */
static inline bool
item_kind_takes_flows(ItemKind kind)
{
	switch (kind)
	{
		case ITEM_TARGET:
		case ITEM_STREAMING_TABLE:
			return true;
		case ITEM_MATERIALIZED_VIEW:
		case ITEM_VIEW:
		case ITEM_TEMPORARY_VIEW:
			break;
	}
	return false;
}

static inline bool
item_kind_is_dataset(ItemKind kind)
{
	return item_kind_takes_flows(kind) || kind == ITEM_MATERIALIZED_VIEW;
}

/* What holds for the statements from one USE to the next.  Both names may be NULL. */
typedef struct ScriptSection
{
	char *schema; /* for unqualified names */
	char *pipeline;
	int scope; /* of temporary views; each USE PIPELINE opens a new one */
} ScriptSection;

typedef struct ScriptColumn
{
	char *name;
	int token;
	Span type; /* may be empty, like the next */
	Span constraints;
	char *comment;
} ScriptColumn;

typedef struct ScriptRule
{
	char *name;
	Span condition;
	ExpectAction action;
} ScriptRule;

typedef struct ScriptFlow
{
	Span statement;
	const ScriptSection *section;
	char *name; /* NULL for the default one */
	Span query; /* or the source of AUTO CDC */
	bool is_once;

	bool applies_changes;
	Request options; /* of AUTO CDC, all but the expressions */
	Span sequence;
	Span deletes;
	Span truncates;
} ScriptFlow;

/* All that the script says of one name. */
typedef struct ScriptItem
{
	ItemKind kind;
	char *schema;
	char *name;
	char *qualified; /* and quoted */
	Span statement;
	const ScriptSection *section;

	List *columns;
	List *constraints; /* of Span */
	List *rules;
	List *flows;
	Request options; /* from its clauses */
	char *retention_column;
	Interval *retention_keep; /* NULL without RETAIN */

	List *inputs; /* the items that it reads */
	int visit;
	bool is_done;
	bool is_emptied;

	/* What the caller allows for it. */
	bool may_reset;
	bool keeps_rows;
	const char *loss; /* what a reset would lose for good, unless that is allowed */
} ScriptItem;

typedef struct Script
{
	Blame blame;
	Jsonb *variables;
	char *search_path;	/* the caller's */
	List *path_schemas; /* the names in it */
	Tokens *tokens;
	List *items;
	List *order;	 /* the same without temporary views, each after those that it reads */
	List *pipelines; /* that it names */
	List *emptied;	 /* the OIDs of the tables that have been reset so far */

	bool allows_loss;
	Span statement; /* these two are being worked on */
	const ScriptSection *section;
} Script;

extern void script_parse(Script *script);
extern ScriptItem *script_find(const Script *script, const char *schema, const char *name);

#endif
