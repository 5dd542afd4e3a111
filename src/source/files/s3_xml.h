/*
 * The XML in which a bucket answers.
 */
#ifndef DLT_SOURCE_FILES_S3_XML_H
#define DLT_SOURCE_FILES_S3_XML_H

#include "nodes/pg_list.h"

typedef struct XmlElement
{
	char *name;
	char *text; /* in UTF-8; empty if the element has children */
	List *children;
} XmlElement;

extern const XmlElement *xml_read(const char *bytes, int length);
extern char *xml_child_text(const XmlElement *parent, const char *name);

#endif
