/*
 * Settling how each column's numbers and dates are written.
 */
#ifndef DLT_SETTLE_H
#define DLT_SETTLE_H

#include "format/file/place.h"
#include "format/file/reader.h"
#include "format/value/convert.h"

/* What a convention rests on.  The catalog stores these values. */
typedef enum Basis
{
	BASIS_NONE = '-',
	BASIS_VALUE = 'v', /* one that can be read in no other way */
	BASIS_OPTION = 'o',
	BASIS_FORMAT = 'f' /* JSON, or commas between fields, until a value shows more */
} Basis;

/* The first value of some sort in a file.  Its line is 0 if there was none. */
typedef struct FirstValue
{
	int64 line;
	char text[NAMEDATALEN];
} FirstValue;

typedef struct SettledColumn
{
	const char *name;
	Converter *converter;

	/* These last from file to file. */
	Convention convention;
	Basis basis;
	char *currency;	 /* or NULL */
	Place origin;	 /* of the convention, or else of the currency */
	bool is_changed; /* since it was stored */

	/* Of the present file. */
	bool is_new;		/* this file settled the convention */
	bool is_confirmed;	/* a value needs the convention */
	FirstValue odd;		/* a value that needs the other convention */
	FirstValue doubt;	/* a value that can be read in two ways */
	FirstValue foreign; /* an amount in another currency */
	int suggested;		/* the conventions under which its grouped digits are integers */
	int64 suggested_line;
} SettledColumn;

typedef struct Settler
{
	SettledColumn *columns;
	int count;
	const FormatOptions *options;
	const Matcher *matcher;

	/* Of the present file.  The reader is NULL if the records come from quarantine. */
	FileSpan span;
	const FileReader *reader;
	bool is_scanned;
} Settler;

extern Settler *settler_create(TupleDesc desc, const FormatOptions *options,
							   const Matcher *matcher);
extern void settler_begin_file(Settler *self, FileSpan span, const FileReader *reader);
extern Fit settler_convert(Settler *self, Field *field, int64 line, Datum *value);
extern void settler_end_file(const Settler *self, bool is_later_part);

extern int conventions_of_family(TypeFamily family);
extern const char *convention_describe(Convention convention);

#endif
