/*
 * A record of a file as fields, whatever its format.
 */
#ifndef DLT_FORMAT_VALUE_RECORD_H
#define DLT_FORMAT_VALUE_RECORD_H

#include "nodes/pg_list.h"

#include "format/value/options.h"

/* Quarantine stores these values. */
typedef enum FieldKind
{
	FIELD_NULL = '-',
	FIELD_TEXT = 't', /* of CSV; the others are of JSON */
	FIELD_STRING = 's',
	FIELD_NUMBER = 'n',
	FIELD_BOOLEAN = 'b',
	FIELD_NESTED = 'j',
	FIELD_UNREADABLE = 'u', /* a string with an escape that text cannot hold */
	FIELD_UNREAD = '?',		/* only in quarantine: one of Record.unread */
	FIELD_DATUM = 'd'		/* of a format that has types; it becomes JSON before it is stored */
} FieldKind;

/* No zero byte need follow the value. */
typedef struct Field
{
	FieldKind kind;
	bool is_quoted;
	union
	{
		struct
		{
			const char *value; /* unquoted and unescaped */
			int length;
			int json_length;
			const char *json; /* as it was written, if it is of JSON */
		};
		struct /* of FIELD_DATUM */
		{
			Datum datum;
			Oid type;
			int32 typmod;
		};
	};

	const char *name;	/* NULL if the file gives it none */
	int column;			/* that it is for, or -1 */
	Convention settled; /* by the rest of its file, if it was in doubt */
} Field;

/* A record lasts until the next is read, and as long as the memory context that it was read in. */
typedef struct Record
{
	Field *fields;
	int count;
	int room;

	List *unread; /* the names of the fields that the format has left out, as nothing wants them */

	bool is_binary;	  /* it has no text of its own, and its fields may be Datums */
	const char *text; /* all of it */
	int length;		  /* in bytes, roughly if it is binary */
	int64 line;
	const char *flaw; /* a phrase, if it may be no row of data, or its fields misplaced */
	bool is_no_row;	  /* it has a flaw, and is totals, units or a note rather than a damaged row */
} Record;

/* The array of fields must have been allocated. */
static inline Field *
record_add_field(Record *record)
{
	if (record->count == record->room)
	{
		record->room *= 2;
		record->fields = repalloc(record->fields, sizeof(Field) * record->room);
	}
	record->fields[record->count].settled = CONVENTION_UNKNOWN;
	return &record->fields[record->count++];
}

static inline Record
record_create(void)
{
	return (Record){palloc(sizeof(Field) * 16), .room = 16};
}

/* The value without the spaces around it. */
static inline const char *
field_trimmed(const Field *field, int *length)
{
	const char *start = field->value;
	const char *end = start + field->length;

	while (start < end && (*start == ' ' || *start == '\t'))
		start++;
	while (end > start && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	*length = (int) (end - start);
	return start;
}

/* Is it this text, with or without spaces around it? */
static inline bool
field_is(const Field *field, const char *text)
{
	int length;
	const char *value = field_trimmed(field, &length);

	return (length == (int) strlen(text) && memcmp(value, text, length) == 0) ||
		   (field->length == (int) strlen(text) && memcmp(field->value, text, field->length) == 0);
}

static inline bool
field_is_blank(const Field *field)
{
	int length;

	(void) field_trimmed(field, &length);
	return length == 0;
}

#endif
