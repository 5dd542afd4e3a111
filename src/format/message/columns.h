/*
 * The columns that the schemas of messages describe.
 */
#ifndef DLT_MESSAGE_COLUMNS_H
#define DLT_MESSAGE_COLUMNS_H

#include "format/message/message.h"

typedef struct Inferred
{
	TupleDesc desc; /* NULL if no schema was found */
	char *reader;	/* the value for the option reader_schema */
	List *records;	/* the names of the types that it was taken from, the newest first */
} Inferred;

extern TupleDesc columns_of_raw_format(const MessageFormatRoutine *format);
extern KnownSchema columns_parse_schema(const RegisteredSchema *schema);
extern const SchemaType *columns_choose_type(const KnownSchema *schema,
											 const MessageOptions *options, List *seen);
extern bool columns_have_choice(const KnownSchema *schema, const MessageOptions *options);
extern bool columns_can_be_taken(const SchemaType *value, const MessageOptions *options);
extern bool columns_need_key(const MessageOptions *options);
extern Inferred columns_of_types(const SchemaType *value, const SchemaType *key,
								 const MessageOptions *options);
extern TupleDesc columns_of_value(const char *name, const SchemaType *type);
extern TupleDesc columns_add_unmatched(TupleDesc desc, TupleDesc more);

#endif
