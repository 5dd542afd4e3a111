/*
 * Making a value of a column's type from a field.
 */
#ifndef DLT_CONVERT_H
#define DLT_CONVERT_H

#include "access/tupdesc.h"

#include "format/input.h"
#include "format/options.h"
#include "format/record.h"

typedef enum TypeFamily
{
	FAMILY_TEXT,
	FAMILY_INTEGER,
	FAMILY_NUMBER,
	FAMILY_DATE, /* with a time or without */
	FAMILY_BOOLEAN,
	FAMILY_JSON,
	FAMILY_OTHER
} TypeFamily;

typedef enum Fit
{
	FIT_VALUE,
	FIT_NULL,
	FIT_NONE,
	FIT_IN_DOUBT /* it depends on a convention that was not given */
} Fit;

typedef struct Converter
{
	Oid type;
	TypeFamily family;
	Convention stated; /* by an option, for this family */
	bool is_of_message;
	TypeInput input;
	bool holds_dates;		   /* within a value, where the server would read them by DateStyle */
	struct Converter *element; /* of an array */
	struct Converter *base;	   /* of a domain */
	void *domain_cache;

	/* Of a composite type.  A dropped attribute has no converter. */
	TupleDesc desc;
	struct Converter **attributes;
} Converter;

extern Converter *converter_create(Oid type, int32 typmod, const FormatOptions *options);
extern Fit convert_field(Converter *self, const Field *field, Convention convention, Datum *value);
extern Convention convert_find_evidence(const Converter *self, const Field *field);
extern bool convert_is_boolean_word(const char *text, int length);

#endif
