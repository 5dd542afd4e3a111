/*
 * Adapting a message's value to the type of its column.
 */
#ifndef DLT_ADAPT_H
#define DLT_ADAPT_H

#include "format/document/document.h"
#include "format/message/message.h"
#include "format/value/convert.h"

typedef struct Adapter Adapter;

/* What the values of one key or value of a message are adapted under. */
typedef struct Adapting
{
	const MessageOptions *options;
	const Field *event; /* the change event that they are part of, or NULL */
	const char *doubt;	/* after a failure, words to follow the column's name; NULL for a misfit */
	int depth;
} Adapting;

extern Adapter *adapter_create(const Converter *column);
extern bool adapter_is_needed(const Adapter *self, const MessageOptions *options);
extern bool adapt_field(const Adapter *self, Adapting *state, Typing typing, const SchemaType *type,
						Field *field);

#endif
