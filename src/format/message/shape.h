/*
 * Which columns the fields of a writer's record are for.
 */
#ifndef DLT_SHAPE_H
#define DLT_SHAPE_H

#include "format/document/document.h"
#include "format/value/matcher.h"

/* The option reader_schema for a schema that has neither defaults nor aliases. */
#define NO_DEFAULTS "{}"

/* What the schema that the columns were taken from says of one of them. */
typedef struct ReaderField
{
	Field default_value; /* without JSON if there is no default */
	List *aliases;		 /* as field_key() gives them */
	const char *record;	 /* the name of the type in which it has a number, or NULL */
	int number;
} ReaderField;

typedef struct Shape
{
	const SchemaType *record;
	int *columns;			  /* of each field, or -1 */
	const SchemaType **types; /* of each column, without null; NULL if no field is for it */
	bool has_stray_row;		  /* a field "before" or "after" is for no column */
	const char *meant;		  /* the columns are of this other type of the same schema; or NULL */
	int mark_position;		  /* of the field DELETED_FIELD, or -1 */
} Shape;

extern char *shape_write_reader(const SchemaType *record, List *columns, bool is_debezium);
extern ReaderField *shape_parse_reader(const char *text, const Matcher *matcher);
extern const char *shape_reader_record(const ReaderField *reader, const Matcher *matcher);
extern const Shape *shape_find(const Document *document, Schemas *schemas, const Matcher *matcher,
							   const ReaderField *reader, bool keeps_numbers);

#endif
