/*
 * Which columns the fields of a writer's record are for.
 */
#ifndef DLT_SHAPE_H
#define DLT_SHAPE_H

#include "format/message/schemas.h"
#include "format/value/matcher.h"

/* What the schema that the columns were taken from says of one of them. */
typedef struct ReaderField
{
	Field fallback; /* without JSON if there is no default */
	List *aliases;	/* as field_key() gives them */
} ReaderField;

typedef struct Shape
{
	const AvroType *record;
	int *columns;			/* of each field, or -1 */
	const AvroType **types; /* of each column, without null; NULL if no field is for it */
} Shape;

extern char *shape_write_reader(const AvroType *record, List *columns);
extern ReaderField *shape_parse_reader(const char *text, const Matcher *matcher);
extern const Shape *shape_find(KnownSchema *schema, const AvroType *record, const Matcher *matcher,
							   const ReaderField *reader);

#endif
