/*
 * The records of a JSON file: objects that follow one another, or that are in an array.
 *
 * The server's parser wants a whole document in memory.  So we find where each object ends by its
 * brackets, and parse one at a time.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "format/file/text.h"
#include "format/json/reader.h"
#include "format/value/bounds.h"
#include "format/value/json.h"

#define SHAPE_HINT "A file of JSON holds one object for each row, in lines or in an array."

/* Objects mostly repeat their names in order, so those of the first so many fields are kept. */
#define KNOWN_NAMES 2048

typedef enum Position
{
	OUTSIDE_ARRAY,
	AT_ARRAY_START,
	AFTER_ELEMENT,
	AFTER_COMMA
} Position;

typedef struct KnownName
{
	char name[NAMEDATALEN];
	int length; /* 0 if there is none yet */
	int column;
} KnownName;

typedef struct JsonReader
{
	FileReader base;
	Text *text;
	const char *null_string;
	const Matcher *matcher;
	Position position;
	KnownName *known[KNOWN_NAMES];
} JsonReader;

/* Does the text start with an object, an array of objects, or an empty array? */
bool
json_recognize_text(const char *text)
{
	const char *start = text + strspn(text, " \t\n\r");
	const char *after = start + (*start == '[');

	after += strspn(after, " \t\n\r");
	return *after == '{' || (*start == '[' && *after == ']');
}

/* A program that writes JSON writes decimal points, even within strings. */
bool
json_implies_decimal_point(const FileReader *file, const Field *field)
{
	return true;
}

FileReader *
json_reader_open(FileSpan span, const FormatOptions *options, const Matcher *matcher)
{
	JsonReader *self = palloc0(sizeof(JsonReader));

	self->base.record = record_create();
	self->text = text_open(span, options);
	self->null_string = options->null_string;
	self->matcher = matcher;
	return &self->base;
}

static void
refuse_cut_off(const JsonReader *self)
{
	PLACE_ERROR(self->text->place, ERRCODE_BAD_COPY_FILE_FORMAT,
				"it ends in the middle of its JSON", errhint(STILL_WRITTEN_HINT));
}

/* False at the end of the file. */
static bool
skip_spaces(Text *text)
{
	for (;;)
	{
		int count = (int) strspn(text_here(text), " \t\n\r");
		bool reaches_end = text_here(text) + count == text_end(text);

		if (!reaches_end || text->is_complete)
		{
			text_advance(text, count);
			return !reaches_end;
		}

		/* A CR at the end may be half of a line break, so leave it for the next round. */
		text_advance(text, count - (count > 0 && text_end(text)[-1] == '\r'));
		text_fill(text);
	}
}

/* Go to the next object's brace.  False at the end of the file. */
static bool
find_start(JsonReader *self)
{
	Text *text = self->text;

	for (; skip_spaces(text); text->buffer.cursor++)
	{
		char next = *text_here(text);
		Position position = self->position;

		if (next == '{' && position != AFTER_ELEMENT)
		{
			self->position = position == OUTSIDE_ARRAY ? OUTSIDE_ARRAY : AFTER_ELEMENT;
			return true;
		}
		if (next == '[' && position == OUTSIDE_ARRAY)
			self->position = AT_ARRAY_START;
		else if (next == ',' && position == AFTER_ELEMENT)
			self->position = AFTER_COMMA;
		else if (next == ']' && position != OUTSIDE_ARRAY)
			self->position = OUTSIDE_ARRAY;
		else
			PLACE_ERROR(
				text->place, ERRCODE_BAD_COPY_FILE_FORMAT,
				psprintf("expected %s, but found \"%.*s\"",
						 position == AFTER_ELEMENT ? "a comma" : "a JSON object",
						 pg_mbcliplen(text_here(text), (int) strcspn(text_here(text), "\n\r"), 20),
						 text_here(text)),
				errhint(SHAPE_HINT "  Check the options format and skip_rows."));
	}
	if (self->position != OUTSIDE_ARRAY)
		refuse_cut_off(self);
	return false;
}

/* Find the end of a string from after its opening quote.  A line break also ends it. */
static const char *
skip_string(const char *at, const char *end)
{
	for (;;)
	{
		at += strcspn(at, "\"\\\n");
		if (at >= end || *at == '"' || *at == '\n')
			return at;

		/* Pass over an escape, or a zero byte within the text. */
		at += *at == '\\' && at + 1 < end ? 2 : 1;
	}
}

/*
 * The length of the object at the cursor, or 0 if it does not end in the buffer.  One that is
 * plainly broken ends at once, so that the error is about that and not about all that follows.
 */
static int
measure_object(const Text *text)
{
	const char *end = text_end(text);
	char last = ':';
	int depth = 0;

	for (const char *at = text_here(text); at < end; at++)
	{
		char c = *at;
		bool opens = c == '{' || c == '[';

		if (c == '"')
		{
			at = skip_string(at + 1, end);
			if (at == end)
				break;
		}
		depth += opens - (c == '}' || c == ']');
		if (depth > MAX_JSON_DEPTH)
			PLACE_ERROR(
				text->place, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
				psprintf("its JSON is nested deeper than the limit of %d levels", MAX_JSON_DEPTH),
				errhint("Look for an object that is not closed."));
		if (depth == 0 || (c == '"' && *at == '\n') ||
			(opens && last != ':' && last != ',' && last != '['))
			return (int) (at + 1 - text_here(text));
		last = (uint8) c > ' ' ? c : last;
	}
	return 0;
}

/* Set a field's name and column, from a cache of the name that was last at its position. */
static void
name_field(Field *field, int position, const char *name, int length, void *arg)
{
	JsonReader *self = arg;
	bool can_keep = position < KNOWN_NAMES && length > 0 && length < NAMEDATALEN;
	KnownName *known;

	if (position == MAX_RECORD_FIELDS)
		PLACE_ERROR(self->text->place, ERRCODE_TOO_MANY_COLUMNS,
					psprintf("a record has more fields than the limit of %d", MAX_RECORD_FIELDS),
					errhint(SHAPE_HINT));
	if (!can_keep)
	{
		field->name = pnstrdup(name, length);
		field->column = self->matcher ? matcher_find(self->matcher, name, length) : -1;
		return;
	}
	if (self->known[position] == NULL)
		self->known[position] =
			MemoryContextAllocZero(GetMemoryChunkContext(self), sizeof(KnownName));
	known = self->known[position];
	if (known->length != length || memcmp(known->name, name, length) != 0)
	{
		memcpy(known->name, name, length);
		known->name[length] = '\0';
		known->length = length;
		known->column = self->matcher ? matcher_find(self->matcher, name, length) : -1;
	}
	field->name = known->name;
	field->column = known->column;
}

static void
apply_null_string(const JsonReader *self, Record *record)
{
	for (int i = 0; i < record->count; i++)
	{
		Field *field = &record->fields[i];

		if (field->kind == FIELD_STRING && field_is(field, self->null_string))
			field->kind = FIELD_NULL;
	}
}

bool
json_reader_next(FileReader *file)
{
	JsonReader *self = (JsonReader *) file;
	Record *record = &file->record;
	Text *text = self->text;
	JsonFault fault;

	CHECK_FOR_INTERRUPTS();
	if (!find_start(self))
		return false;
	while ((record->length = measure_object(text)) == 0)
	{
		if (text->is_complete)
			refuse_cut_off(self);
		text_fill(text);
	}
	text_check_length(text, record->length);
	record->text = text_here(text);
	record->line = text->place.line;
	record->flaw = NULL;
	if (!json_split(record->text, record->length, record, name_field, self, &fault))
		PLACE_ERROR(text->place, ERRCODE_BAD_COPY_FILE_FORMAT, "the object there is not valid JSON",
					errdetail("In line " INT64_FORMAT ": %s",
							  record->line + text_count_lines(record->text, fault.offset),
							  fault.detail),
					errhint("Mend the file, or remove it."));
	if (self->null_string != NULL)
		apply_null_string(self, record);
	text_advance(text, record->length);
	return true;
}
