/*
 * A YAML file.  What is not as expected becomes a finding, and is then treated as absent.
 */
#ifndef PGDLT_DOCUMENT_H
#define PGDLT_DOCUMENT_H

#include <yaml.h>

#include "cli/util/array.h"

typedef struct Document
{
	const char *file;
	yaml_document_t nodes;
} Document;

/* A value in a document.  One that is absent or null has no node. */
typedef struct Value
{
	const char *key; /* that it, or its list, has; for messages too */
	Document *document;
	const yaml_node_t *node;
	int line;
} Value;

extern bool document_read(const char *root, const char *file, Value *top);
extern void value_refuse(const Value *value, const char *hint, const char *message);
extern bool value_is_text(const Value *value);
extern const char *value_text(const Value *value);
extern bool value_bool(const Value *value, bool otherwise);
extern Array value_items(const Value *value);
extern Array value_members(const Value *value, const char *keys, const char *ignored_keys);
extern const Value *member(const Array *members, const char *key);

#endif
