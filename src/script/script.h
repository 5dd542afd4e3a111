/*
 * A script of Pipeline SQL, parsed.
 */
#ifndef DLT_SCRIPT_H
#define DLT_SCRIPT_H

#include "catalog/expectation.h"
#include "pipeline/define.h"
#include "script/tokens.h"

typedef enum ItemKind
{
	ITEM_TARGET, /* flows lead into it, but the script does not declare it */
	ITEM_STREAMING_TABLE,
	ITEM_MATERIALIZED_VIEW,
	ITEM_VIEW,
	ITEM_TEMPORARY_VIEW
} ItemKind;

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

	List *columns;
	List *constraints; /* of Span */
	List *rules;
	List *flows;
	Request options; /* from its clauses */

	List *inputs; /* the items that it reads */
	int visit;
	bool is_done;
} ScriptItem;

typedef struct Script
{
	Tokens *tokens;
	char *schema; /* for unqualified names; may be NULL */
	List *items;
	Span statement; /* that is being worked on */
} Script;

extern void script_parse(Script *script);
extern ScriptItem *script_find(const Script *script, const char *schema, const char *name);

#endif
