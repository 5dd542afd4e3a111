/*
 * The XML in which a bucket answers, as a tree.
 *
 * expat allocates in the current memory context, so an error may leave it at any point.
 */
#include "postgres.h"

#include <expat.h>

#include "lib/stringinfo.h"

#include "source/files/s3_xml.h"
#include "util/compat.h"

/* A page of a listing has four levels, and some ten thousand elements. */
#define MAX_DEPTH 16
#define MAX_ELEMENTS 200000

typedef struct XmlReader
{
	XML_Parser parser;
	XmlElement *open[MAX_DEPTH]; /* from the root down */
	int depth;
	int count;
	bool is_refused; /* expat may call a handler even after it was stopped */
	StringInfoData text;
} XmlReader;

static void *
reallocate(void *pointer, size_t size)
{
	return pointer != NULL ? repalloc(pointer, size) : palloc(size);
}

static void
release(void *pointer)
{
	if (pointer != NULL)
		pfree(pointer);
}

static void
refuse(XmlReader *reader)
{
	reader->is_refused = true;
	(void) XML_StopParser(reader->parser, XML_FALSE);
}

/* No bucket sends a document type, and without one there are no entities to expand. */
static void
start_doctype(void *reader, const char *name, const char *system_id, const char *public_id,
			  int has_subset)
{
	refuse(reader);
}

static void
start_element(void *arg, const char *name, const char **attributes)
{
	XmlReader *reader = arg;
	XmlElement *element;

	if (reader->is_refused || reader->depth == MAX_DEPTH || ++reader->count > MAX_ELEMENTS)
	{
		refuse(reader);
		return;
	}
	element = palloc0(sizeof(XmlElement));
	element->name = pstrdup(name);
	if (reader->depth > 0)
	{
		XmlElement *parent = reader->open[reader->depth - 1];

		parent->children = lappend(parent->children, element);
	}
	reader->open[reader->depth++] = element;
	resetStringInfo(&reader->text);
}

static void
add_text(void *reader, const char *text, int length)
{
	appendBinaryStringInfo(&((XmlReader *) reader)->text, text, length);
}

static void
end_element(void *arg, const char *name)
{
	XmlReader *reader = arg;
	XmlElement *element;

	if (reader->is_refused)
		return;
	element = reader->open[--reader->depth];
	element->text = pstrdup(element->children == NIL ? reader->text.data : "");
}

/* Return the root, or NULL if the bytes are not one whole document. */
const XmlElement *
xml_read(const char *bytes, int length)
{
	static const XML_Memory_Handling_Suite memory = {palloc, reallocate, release};
	XmlReader reader = {XML_ParserCreate_MM(NULL, &memory, NULL)};
	bool is_whole;

	initStringInfo(&reader.text);
	XML_SetUserData(reader.parser, &reader);
	XML_SetStartDoctypeDeclHandler(reader.parser, start_doctype);
	XML_SetElementHandler(reader.parser, start_element, end_element);
	XML_SetCharacterDataHandler(reader.parser, add_text);
	is_whole = XML_Parse(reader.parser, bytes, length, XML_TRUE) == XML_STATUS_OK;
	XML_ParserFree(reader.parser);
	return is_whole ? reader.open[0] : NULL;
}

/* The text of the first child of that name, or NULL.  The parent may be NULL too. */
char *
xml_child_text(const XmlElement *parent, const char *name)
{
	if (parent == NULL)
		return NULL;
	foreach_ptr(XmlElement, child, parent->children)
	{
		if (strcmp(child->name, name) == 0)
			return child->text;
	}
	return NULL;
}
