/*
 * A YAML file, read by libyaml.
 *
 * An unknown key is a finding rather than ignored: a mistyped "identifier" would read another
 * table.
 */
#include "postgres_fe.h"

#include "cli/project/document.h"
#include "cli/project/file.h"
#include "cli/project/finding.h"
#include "cli/util/output.h"
#include "cli/util/text.h"

/* libyaml's time grows with the square of the nesting, and merges may refer to themselves. */
#define MAX_NESTING 50

static Value *
make_value(Document *document, const char *key, const yaml_node_t *node)
{
	Value *value = pg_malloc(sizeof(Value));
	bool is_null =
		node == NULL ||
		(node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
		 (node->data.scalar.length == 0 ||
		  is_one_of((char *) node->data.scalar.value, "~ null Null NULL")));

	*value =
		(Value){key, document, is_null ? NULL : node, node ? (int) node->start_mark.line + 1 : 1};
	return value;
}

static const char *
syntax_hint(const char *text, int line)
{
	const char *content;

	for (; line > 1 && strchr(text, '\n') != NULL; line--)
		text = strchr(text, '\n') + 1;
	content = pnstrdup(text, strcspn(text, "\n"));
	if (memchr(content, '\t', strspn(content, " \t")) != NULL)
		return "Indent with spaces: YAML allows no tabs.";
	if (strstr(content, ": *") || strstr(content, ": @") || strstr(content, ": %") ||
		(strstr(content, ": ") && strstr(strstr(content, ": ") + 1, ": ")))
		return "Put quotes around a value that starts with a sign, or that holds \": \".";
	return "Check that keys line up and have a space after the colon, and that quotes are closed.";
}

static void
refuse_syntax(const yaml_parser_t *parser, const char *file, const char *text)
{
	int line = parser->error == YAML_READER_ERROR ? line_at(text, parser->problem_offset) :
													(int) parser->problem_mark.line + 1;
	int start = (int) parser->context_mark.line + 1;

	finding_add(FINDING_SETTINGS, file, line, syntax_hint(text, line), "This is not YAML: %s%s.",
				parser->problem ? parser->problem : "it could not be read",
				parser->context && start != line ?
					psprintf(", %s that starts on line %d", parser->context, start) :
					"");
}

static void
start_parser(yaml_parser_t *parser, const char *text)
{
	if (!yaml_parser_initialize(parser))
		fail(EXIT_FAILURE, NULL, "out of memory");
	yaml_parser_set_input_string(parser, (const unsigned char *) text, strlen(text));
}

/* The line at which the text nests too deeply, or 0. */
static int
find_deep_nesting(const char *text)
{
	yaml_parser_t parser;
	yaml_event_t event;
	int depth = 0;
	int line = 0;

	start_parser(&parser, text);
	while (line == 0 && yaml_parser_parse(&parser, &event) && event.type != YAML_NO_EVENT)
	{
		depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
		depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
		line = depth > MAX_NESTING ? (int) event.start_mark.line + 1 : 0;
		yaml_event_delete(&event);
	}
	yaml_parser_delete(&parser);
	return line;
}

/* False, with a finding, unless the file holds one document of YAML or none. */
bool
document_read(const char *root, const char *file, Value *top)
{
	const char *text = file_read_text(root, file);
	int deep_line = text ? find_deep_nesting(text) : 0;
	Document *document;
	yaml_document_t next;
	yaml_parser_t parser;
	const Value *more;

	if (deep_line > 0)
		finding_add(FINDING_SETTINGS, file, deep_line, "Close the brackets.",
					"Values are nested more than %d deep.", MAX_NESTING);
	if (text == NULL || deep_line > 0)
		return false;
	document = pg_malloc0(sizeof(Document));
	document->file = file;
	start_parser(&parser, text);
	if (!yaml_parser_load(&parser, &document->nodes) || !yaml_parser_load(&parser, &next))
	{
		refuse_syntax(&parser, file, text);
		return false;
	}
	*top = *make_value(document, file, yaml_document_get_root_node(&document->nodes));
	more = make_value(document, file, yaml_document_get_root_node(&next));
	if (more->node != NULL)
		value_refuse(more, "Remove the \"---\", and join the two.",
					 "A second document starts here.");
	return more->node == NULL;
}

void
value_refuse(const Value *value, const char *hint, const char *message)
{
	finding_add(FINDING_SETTINGS, value->document->file, value->line, hint, "%s", message);
}

bool
value_is_text(const Value *value)
{
	return value->node != NULL && value->node->type == YAML_SCALAR_NODE;
}

/* NULL if it is absent. */
const char *
value_text(const Value *value)
{
	if (value->node != NULL && !value_is_text(value))
		value_refuse(value, "Give one value, in quotes if it has brackets or colons.",
					 psprintf("\"%s\" is not text.", value->key));
	return value_is_text(value) ? (char *) value->node->data.scalar.value : NULL;
}

bool
value_bool(const Value *value, bool otherwise)
{
	const char *text = value_text(value);

	if (text != NULL && !is_one_of(text_lower(text), "true yes on false no off"))
		value_refuse(value, "Write true or false.",
					 psprintf("\"%s\" cannot be \"%s\".", value->key, text));
	return text ? is_one_of(text_lower(text), "true yes on") : otherwise;
}

/* A value that is no list is taken as a list of one, since dashes are easily forgotten. */
Array
value_items(const Value *value)
{
	const yaml_node_t *node = value->node;
	Array items = {0};

	if (node != NULL && node->type != YAML_SEQUENCE_NODE)
		array_add(&items, value);
	if (node == NULL || node->type != YAML_SEQUENCE_NODE)
		return items;
	for (yaml_node_item_t *id = node->data.sequence.items.start; id < node->data.sequence.items.top;
		 id++)
		array_add(&items, make_value(value->document, value->key,
									 yaml_document_get_node(&value->document->nodes, *id)));
	return items;
}

/* The member of that key.  If there is none, the result has no key and no node. */
const Value *
member(const Array *members, const char *key)
{
	static const Value absent = {0};

	array_each(Value, value, members)
	{
		if (strcmp(value->key, key) == 0)
			return value;
	}
	return &absent;
}

/* Add those whose keys are new, and to merged the mappings that "<<" names. */
static void
add_members(Array *members, const Value *mapping, Array *merged)
{
	yaml_document_t *nodes = &mapping->document->nodes;
	const yaml_node_t *node = mapping->node;
	Array own = {0};

	for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
		 pair < node->data.mapping.pairs.top; pair++)
	{
		const Value *key =
			make_value(mapping->document, "a key", yaml_document_get_node(nodes, pair->key));
		const char *name = value_text(key);
		Value *value = make_value(mapping->document, name ? name : "",
								  yaml_document_get_node(nodes, pair->value));
		Array others = text_equal(name, "<<") ? value_items(value) : (Array){0};

		value->line = key->line;
		array_each(Value, other, &others)
			array_add(merged, other);
		if (member(&own, value->key)->key != NULL)
			value_refuse(key, "Remove one, or start a new item with a dash.",
						 psprintf("\"%s\" is given twice.", value->key));
		else if (others.count == 0 && member(members, value->key)->key == NULL)
			array_add(members, value);
		array_add(&own, value);
	}
}

/*
 * The values of a mapping.  Keys are separated by spaces; if they are NULL, any will do.  A key
 * that starts with "x-" is there to be merged elsewhere.
 */
Array
value_members(const Value *value, const char *keys, const char *ignored_keys)
{
	Array known = texts_split(keys ? keys : "", " ");
	Array mappings = {0};
	Array members = {0};

	array_add(&mappings, value);
	array_each(Value, mapping, &mappings)
	{
		if (mapping->node != NULL && mapping->node->type != YAML_MAPPING_NODE)
			value_refuse(mapping, "Write lines of \"key: value\", with a space after the colon.",
						 psprintf("\"%s\" should hold keys and values here.", value->key));
		else if (mapping->node != NULL && mapping_index < MAX_NESTING)
			add_members(&members, mapping, &mappings);
	}
	array_each(Value, found, &members)
	{
		if (keys != NULL && texts_index(&known, found->key) < 0 &&
			!is_one_of(found->key, ignored_keys) && !text_starts_with(found->key, "x-"))
			value_refuse(found,
						 psprintf("Check its spelling and indentation.  The keys here are: %s.",
								  texts_join(&known, ", ")),
						 psprintf("The key \"%s\" is unknown here.", found->key));
	}
	return members;
}
