/*
 * Inferring columns from a sample of files.
 *
 * A column gets the narrowest type that takes all of its sampled values, and text if that would
 * change any: 007 and +34600123456 are codes.  Whether a value is in doubt does not matter here,
 * since it has the same type either way.  A file that declares its columns is not sampled.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "format/file/decoder.h"
#include "format/file/folders.h"
#include "format/file/infer.h"
#include "format/file/typed.h"
#include "format/value/bounds.h"
#include "format/value/date.h"
#include "format/value/number.h"
#include "util/compat.h"

#define SAMPLE_FILES 100
#define SAMPLE_RECORDS 100000
#define SAMPLE_RECORDS_PER_FILE 10000

/* The classes of value that a column has been seen to hold. */
enum
{
	SEEN_BOOLEAN = 1 << 0,
	SEEN_INTEGER = 1 << 1,
	SEEN_NUMBER = 1 << 2,
	SEEN_DATE = 1 << 3,
	SEEN_TIME = 1 << 4,
	SEEN_ZONE = 1 << 5,
	SEEN_TEXT = 1 << 6,
	SEEN_NESTED = 1 << 7,
	SEEN_CUT = 1 << 8, /* such as 8.41235E+12, which a spreadsheet makes of a long integer */

	/* Flags that say more about the column's numbers. */
	SEEN_MAY_BE_TEXT = 1 << 9,
	SEEN_QUANTITY = 1 << 10,
	SEEN_POINT = 1 << 11,
	SEEN_COMMA = 1 << 12
};

typedef struct InferredColumn
{
	char key[NAMEDATALEN];
	char *name;
	Oid type; /* that takes what the files declare, or invalid if none does */
	int32 typmod;
	int seen;
	char *currency; /* of its first amount */
} InferredColumn;

struct Inference
{
	const FormatOptions *options;
	Converter *timestamp;
	HTAB *by_key;
	List *columns;		/* in the order they appeared */
	Inference *folders; /* of the columns that folders give, which follow the files' own */
	bool reads_all;		/* there is no limit to the sample */
	int files;
	int64 records;
};

static Inference *
create_inference(const FormatOptions *options)
{
	Inference *self = palloc0(sizeof(Inference));
	HASHCTL control = {.keysize = NAMEDATALEN,
					   .entrysize = sizeof(InferredColumn),
					   .hcxt = CurrentMemoryContext};

	self->options = options;
	self->timestamp = converter_create(TIMESTAMPTZOID, -1, options);
	self->by_key =
		hash_create("dlt columns", 64, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	return self;
}

Inference *
inference_begin(const FormatOptions *options, bool reads_all)
{
	Inference *self = create_inference(options);

	self->reads_all = reads_all;
	self->folders = create_inference(options);
	return self;
}

/* Find or add the column for a field.  One whose name is NULL is named by its position. */
static InferredColumn *
find_column(Inference *self, const char *name, int position, Place place)
{
	char *key = name ? field_key(name, (int) strlen(name)) : "";
	InferredColumn *column;
	MemoryContext previous;
	bool is_known;

	if (*key == '\0')
		return find_column(self, psprintf("column_%d", position + 1), position, place);
	column = hash_search(self->by_key, key, HASH_ENTER, &is_known);
	if (is_known)
		return column;
	if (list_length(self->columns) == MAX_FILE_COLUMNS)
		PLACE_ERROR(place, ERRCODE_TOO_MANY_COLUMNS,
					psprintf("there are more columns than the limit of %d", MAX_FILE_COLUMNS),
					errhint("Name those that you need in the option schema."));

	name = field_column_name(name, (int) strlen(name));
	previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

	/* Underscores do not count in matching, so they can make way for a name that is taken. */
	column->name =
		psprintf("%s%s", name, decoder_has_column(name) || SystemAttributeByName(name) ? "_" : "");
	column->type = InvalidOid;
	column->typmod = -1;
	column->seen = 0;
	column->currency = NULL;
	self->columns = lappend(self->columns, column);
	MemoryContextSwitchTo(previous);
	return column;
}

/*
 * The SEEN_ bits for a number.  0 if the text is none, looks like a code, or is in a second
 * currency, which only a column of text can keep.
 */
static int
classify_number(const Inference *self, InferredColumn *column, const char *text, int length)
{
	char *plain = palloc(length + NUMBER_EXTRA_BYTES);
	WrittenNumber number;
	int64 integer;
	int seen;

	if (!number_parse(text, length, self->options->decimal_separator, plain, &number) ||
		number.is_code)
		return 0;
	if (number_to_int64(text, length, &integer))
		return SEEN_INTEGER;
	if (number.is_cut && number.has_plus_in_exponent)
		return fabs(strtod(plain, NULL)) < (double) PG_INT64_MAX ? SEEN_CUT :
																   SEEN_CUT | SEEN_NUMBER;
	if (number.currency.data != NULL)
	{
		char *currency = pnstrdup(number.currency.data, number.currency.length);

		if (column->currency == NULL)
			column->currency = MemoryContextStrdup(GetMemoryChunkContext(column->name), currency);
		if (strcmp(column->currency, currency) != 0)
			return 0;
	}
	seen = SEEN_NUMBER;
	seen |= number.may_be_text ? SEEN_MAY_BE_TEXT : 0;
	seen |= number.is_quantity ? SEEN_QUANTITY : 0;
	seen |= number.shown == DECIMAL_POINT ? SEEN_POINT : 0;
	seen |= number.shown == DECIMAL_COMMA ? SEEN_COMMA : 0;
	return seen;
}

/* The SEEN_ bit for a date or a timestamp, or 0 if the text is neither. */
static int
classify_date(const Inference *self, const Field *field, const char *text, int length)
{
	Convention order = self->options->date_order;
	WrittenDate date;
	bool is_in_doubt;
	IsoTime time;
	Datum value;

	if (order == CONVENTION_UNKNOWN)
	{
		int conventions = date_conventions(text, length, &date, &is_in_doubt);

		/* 1.2.10 is more likely a version. */
		if (conventions == 0 || (date.has_short_year && memchr(text, '/', length) == NULL))
			return 0;

		/* The lowest bit will do, since each order gives the same type. */
		order = conventions & -conventions;
	}
	if (!date_read(text, length, order, &date) || !time_read(date.rest, date.rest_length, &time) ||
		convert_field(self->timestamp, field, order, &value) != FIT_VALUE)
		return 0;
	if (date.rest_length == 0)
		return SEEN_DATE;
	return time.has_zone ? SEEN_ZONE : SEEN_TIME;
}

static int
classify_field(const Inference *self, InferredColumn *column, const Field *field)
{
	int length;
	const char *text = field_trimmed(field, &length);
	int64 integer;
	int seen = 0;

	if (field->kind == FIELD_NULL || length == 0)
		return 0;
	if (field->kind == FIELD_NESTED)
		return SEEN_NESTED;
	if (field->kind == FIELD_NUMBER)
		return number_to_int64(text, length, &integer) ? SEEN_INTEGER : SEEN_NUMBER;
	if (field->kind != FIELD_STRING && convert_is_boolean_word(text, length))
		return SEEN_BOOLEAN;
	if (field->kind == FIELD_TEXT)
		seen = classify_number(self, column, text, length);
	if (seen == 0 && !number_to_int64(text, length, &integer))
		seen = classify_date(self, field, text, length);
	return seen != 0 ? seen : SEEN_TEXT;
}

/*
 * The column for each field of a header.  One with no name gets it once it has a value.  As when
 * the file is loaded, a name may differ by accents from that of an earlier file's column.
 */
static InferredColumn **
add_header(Inference *self, const FileReader *reader, const char *file)
{
	InferredColumn **columns = palloc0(sizeof(InferredColumn *) * (reader->width + 1));
	List *names = NIL;

	foreach_ptr(InferredColumn, column, self->columns)
		names = lappend(names, column->name);
	(void) reader_match_header(reader, matcher_create(names), file);
	for (int i = 0; i < reader->width; i++)
	{
		Field *field = &reader->header[i];

		if (field->name != NULL && field->column >= 0)
			columns[i] = list_nth(self->columns, field->column);
		else if (field->name != NULL)
			columns[i] = find_column(self, field->name, i, (Place){file, reader->header_line});
	}
	return columns;
}

/* The header is what add_header() returned, or NULL if the file has none. */
static void
add_record(Inference *self, const FileReader *reader, InferredColumn **header, const char *file)
{
	const Record *record = &reader->record;
	int count = header != NULL ? reader->width : record->count;

	Assert(count <= record->count);
	for (int i = 0; i < count; i++)
	{
		Field *field = &record->fields[i];
		InferredColumn *column = header != NULL ? header[i] : NULL;

		typed_field_to_json(field);
		if (column == NULL)
		{
			/* A field that the header leaves unnamed gets a column only by having a value. */
			if (header != NULL && field_is_blank(field))
				continue;
			column = find_column(self, field->name, i, (Place){file, record->line});
		}
		if ((column->seen & SEEN_NESTED) == 0)
			column->seen |= classify_field(self, column, field);
	}
}

/* An integer's number of bytes, a larger number for numeric, or 0 for any other type. */
static int
exact_rank(Oid type)
{
	if (type == NUMERICOID)
		return PG_INT16_MAX;
	return type == INT2OID || type == INT4OID || type == INT8OID ? get_typlen(type) : 0;
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

/* The narrowest type that takes the values of both. */
static Oid
common_type(Oid a, Oid b)
{
	if (a == b)
		return a;
	if (exact_rank(a) > 0 && exact_rank(b) > 0)
		return exact_rank(a) > exact_rank(b) ? a : b;
	if (is_float(a) && is_float(b))
		return FLOAT8OID;
	if ((is_float(a) || exact_rank(a) > 0) && (is_float(b) || exact_rank(b) > 0))
		return NUMERICOID;
	if (type_is_array(a) && type_is_array(b))
		return get_array_type(common_type(get_element_type(a), get_element_type(b)));
	if (a == JSONBOID || b == JSONBOID || type_is_array(a) || type_is_array(b))
		return JSONBOID;

	/* Not all bytes are text. */
	return (a == BYTEAOID || b == BYTEAOID) && a != TEXTOID && b != TEXTOID ? BYTEAOID : TEXTOID;
}

static void
add_declared_type(InferredColumn *column, Oid type, int32 typmod)
{
	if (type == UNKNOWNOID)
		return;
	if (!OidIsValid(column->type))
	{
		column->type = type;
		column->typmod = typmod;
	}
	else if (column->type != type || column->typmod != typmod)
	{
		column->type = common_type(column->type, type);
		column->typmod = -1;
	}
}

static void
add_declared_columns(Inference *self, TupleDesc desc, const char *file)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		add_declared_type(find_column(self, NameStr(attribute->attname), i, (Place){file}),
						  attribute->atttypid, attribute->atttypmod);
	}
}

static void
sample_records(Inference *self, FileSpan span)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	FileReader *reader = reader_open(span, self->options, NULL);
	InferredColumn **header = reader->has_header ? add_header(self, reader, span.name) : NULL;
	MemoryContext previous = MemoryContextSwitchTo(row_context);

	for (int64 count = 0;
		 (self->reads_all || count < SAMPLE_RECORDS_PER_FILE) && reader_next(reader) != NULL;
		 count++)
	{
		if (reader->record.flaw == NULL)
			add_record(self, reader, header, span.name);
		self->records++;
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(row_context);
}

/* Returns whether the sample has room for more files.  Call in a memory context for this one. */
bool
inference_add_file(Inference *self, FileSpan span)
{
	const FormatRoutine *format = file_format_detect(span, self->options);

	if (format->infer != NULL)
		add_declared_columns(self, format->infer(span, self->options), span.name);
	else
		sample_records(self, span);

	/* Empty files at the start do not count. */
	if (self->columns != NIL)
		self->files++;
	return self->reads_all || (self->files < SAMPLE_FILES && self->records < SAMPLE_RECORDS);
}

/* Take in the folders of a file, even of one beyond the sample.  Call in a short-lived context. */
void
inference_add_folders(Inference *self, const char *file)
{
	foreach_ptr(Field, field, folder_fields(file))
	{
		InferredColumn *column;

		if (*field_key(field->name, (int) strlen(field->name)) == '\0')
			continue;
		column = find_column(self->folders, field->name, 0, (Place){file});
		column->seen |= classify_field(self, column, field);
	}
}

/* The narrowest type for the classes of value that a column has been seen to hold. */
static Oid
type_for(int seen)
{
	int flags = SEEN_MAY_BE_TEXT | SEEN_QUANTITY | SEEN_POINT | SEEN_COMMA;
	int classes = seen & ~flags;

	if (seen & SEEN_NESTED)
		return JSONBOID;
	if (seen == 0)
		return TEXTOID;

	/* 101,102,103 is a list, unless the column has a quantity that is written the same way. */
	if ((seen & SEEN_MAY_BE_TEXT) &&
		(!(seen & SEEN_QUANTITY) || ((seen & SEEN_POINT) && (seen & SEEN_COMMA))))
		return TEXTOID;
	if (classes == SEEN_BOOLEAN)
		return BOOLOID;
	if ((classes & ~(SEEN_INTEGER | SEEN_CUT)) == 0)
		return INT8OID;

	/* Beside fractions, 6.02E+23 is a measurement, to which numeric would add zeros. */
	if ((classes & ~(SEEN_INTEGER | SEEN_CUT | SEEN_NUMBER)) == 0)
		return (seen & SEEN_CUT) ? FLOAT8OID : NUMERICOID;
	if ((classes & ~(SEEN_DATE | SEEN_TIME)) == 0)
		return (seen & SEEN_TIME) ? TIMESTAMPOID : DATEOID;
	return classes == SEEN_ZONE ? TIMESTAMPTZOID : TEXTOID;
}

/* The inferred columns.  The descriptor is empty if the files had none. */
TupleDesc
inference_end(Inference *self)
{
	TupleDesc desc;

	foreach_ptr(InferredColumn, folder, self->folders->columns)
	{
		if (self->columns != NIL && hash_search(self->by_key, folder->key, HASH_FIND, NULL) == NULL)
			self->columns = lappend(self->columns, folder);
	}
	desc = CreateTemplateTupleDesc(list_length(self->columns));
	foreach_ptr(InferredColumn, column, self->columns)
		TupleDescInitEntry(desc, (AttrNumber) (foreach_current_index(column) + 1), column->name,
						   OidIsValid(column->type) ? column->type : type_for(column->seen),
						   column->typmod, 0);
	return desc;
}

/* These two take in one column, from no file.  The caller keeps within MAX_FILE_COLUMNS. */
void
inference_add_type(Inference *self, const char *name, Oid type, int32 typmod)
{
	add_declared_type(find_column(self, name, 0, (Place){""}), type, typmod);
}

void
inference_add_value(Inference *self, const char *name, const Field *field)
{
	InferredColumn *column = find_column(self, name, 0, (Place){""});

	column->seen |= classify_field(self, column, field);
}

int
inference_count(const Inference *self)
{
	return list_length(self->columns);
}

/* The type that a column would get for this value alone. */
Oid
inference_type_of(const Inference *self, const Field *field)
{
	InferredColumn column = {.name = pstrdup("")};

	return type_for(classify_field(self, &column, field));
}
