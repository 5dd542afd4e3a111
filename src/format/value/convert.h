/*
 * Making a value of a column's type from a field.
 */
#ifndef DLT_FORMAT_VALUE_CONVERT_H
#define DLT_FORMAT_VALUE_CONVERT_H

#include "access/tupdesc.h"

#include "format/value/input.h"
#include "format/value/options.h"
#include "format/value/record.h"
#include "format/value/wire.h"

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
	FIT_IN_DOUBT, /* it depends on a convention that was not given */
	FIT_CONTRARY  /* to the convention that its column has settled on; only for files */
} Fit;

typedef struct Converter
{
	Oid type;
	TypeFamily family;
	Convention stated; /* by an option, for this family */
	bool is_of_message;
	bool rounds_to_micros;
	bool is_inferred;	/* nobody asked for the type, so it takes only what inference would */
	bool takes_amounts; /* set by a caller that looks at the currency below */
	TypeInput input;

	/* What a value has shown.  A caller that wants to know clears these first. */
	int shown; /* the convention that it needs, or all that it leaves in doubt */
	Slice currency;

	struct Converter *element; /* of an array */
	struct Converter *bound;   /* of a range or a multirange */
	struct Converter *base;	   /* of a domain */
	void *domain_cache;

	/* Of a composite type.  A dropped attribute has no converter. */
	TupleDesc desc;
	struct Converter **attributes;
} Converter;

extern Converter *converter_create(Oid type, int32 typmod, const FormatOptions *options);
extern Fit convert_field(Converter *self, const Field *field, Convention convention, Datum *value);
extern bool convert_is_boolean_word(const char *text, int length);

#endif
