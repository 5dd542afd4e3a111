/*
 * Making rows of the records of files.
 *
 * Nothing in a record is lost.  What no column takes goes to _rescued_data: an unknown field under
 * its own name, and a value that does not fit under its column's, which is then null.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "format/file/decoder.h"
#include "format/file/typed.h"
#include "util/desc.h"

static const char *const extra_names[FILE_COLUMNS] = {"_file", "_line", RESCUED_COLUMN};
static const Oid extra_types[FILE_COLUMNS] = {TEXTOID, INT8OID, JSONBOID};

/* The descriptor of a row, from that of the file's own columns. */
TupleDesc
decoder_add_columns(TupleDesc columns)
{
	TupleDesc desc = columns_extend(columns, FILE_COLUMNS);

	for (int i = 0; i < FILE_COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (columns->natts + i + 1), extra_names[i],
						   extra_types[i], -1, 0);
	return desc;
}

/* Is it the name of a column that decoder_add_columns() adds? */
bool
decoder_has_column(const char *name)
{
	for (int i = 0; i < FILE_COLUMNS; i++)
	{
		if (strcmp(name, extra_names[i]) == 0)
			return true;
	}
	return false;
}

/* Refuse a descriptor that decoder_add_columns() could not have made. */
void
decoder_check_columns(TupleDesc desc)
{
	int width = desc->natts - FILE_COLUMNS;
	bool is_right = width > 0;

	if (is_right)
	{
		for (int i = 0; i < width; i++)
			is_right &= get_typtype(TupleDescAttr(desc, i)->atttypid) != TYPTYPE_DOMAIN;
		for (int i = 0; i < FILE_COLUMNS; i++)
			is_right &= TupleDescAttr(desc, width + i)->atttypid == extra_types[i];
	}
	if (!is_right)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("these are not the columns of a file"),
				errhint("Call read_files in the query of a dataset."));
}

/* The descriptor is of a whole row. */
Decoder *
decoder_create(const FormatOptions *options, TupleDesc desc)
{
	Decoder *self = palloc0(sizeof(Decoder));

	self->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->options = options;
	self->width = desc->natts - FILE_COLUMNS;
	self->matcher = matcher_create(list_truncate(column_names(desc), self->width));
	self->settler = settler_create(desc, options, self->matcher);
	self->is_given = palloc(sizeof(bool) * self->width);
	rescue_init(&self->rescue);
	return self;
}

/*
 * The reader is NULL if the records come from quarantine, and then the span has only a name.  Call
 * in a memory context that lasts as long as the file is read.
 */
void
decoder_begin_file(Decoder *self, FileSpan span, const FileReader *reader)
{
	self->file = span.name;
	self->name = CStringGetTextDatum(span.name);
	settler_begin_file(self->settler, span, reader);
}

static char *
column_name(const Decoder *self, int column)
{
	return NameStr(TupleDescAttr(self->row->tts_tupleDescriptor, column)->attname);
}

/* What a field is called in _rescued_data and in quarantine. */
char *
decoder_field_name(const Decoder *self, const Record *record, int position)
{
	const Field *field = &record->fields[position];

	if (field->column >= 0)
		return column_name(self, field->column);
	return field->name ? pstrdup(field->name) : psprintf("column_%d", position + 1);
}

static void
note_misfit(Decoder *self, const Field *field, Fit fit)
{
	Form_pg_attribute column = TupleDescAttr(self->row->tts_tupleDescriptor, field->column);
	const char *name = NameStr(column->attname);
	const SettledColumn *settled = &self->settler->columns[field->column];
	const Converter *converter = settled->converter;
	char *phrase;

	if (fit == FIT_IN_DOUBT)
		phrase = psprintf("%s is ambiguous without %s", name,
						  converter->family == FAMILY_DATE ? "date_format" : "decimal_separator");
	else if (fit == FIT_CONTRARY)
		phrase = psprintf("%s does not have %s", name, convention_describe(settled->convention));
	else
		phrase = psprintf("%s does not fit type %s", name,
						  format_type_with_typemod(column->atttypid, column->atttypmod));
	self->misfits = lappend(self->misfits, phrase);
	rescue_add(&self->rescue, name, field);
}

static void
decode_field(Decoder *self, Record *record, int position)
{
	Field *field = &record->fields[position];
	int column = field->column;
	Datum *value = &self->row->tts_values[column];
	Fit fit;

	Assert(column >= 0 && column < self->width);
	if (self->is_given[column])
	{
		self->misfits =
			lappend(self->misfits, psprintf("%s is given twice", column_name(self, column)));
		rescue_add(&self->rescue, field->name, field);
		return;
	}
	self->is_given[column] = true;
	fit = settler_convert(self->settler, field, record->line, value);
	self->row->tts_isnull[column] = fit != FIT_VALUE;
	if (fit != FIT_VALUE && fit != FIT_NULL)
		note_misfit(self, field, fit);
}

/* Put a Datum straight into its column, if it has the column's type and that is still empty. */
static bool
take_datum(Decoder *self, const Field *field)
{
	Form_pg_attribute column;

	if (field->column < 0 || self->is_given[field->column])
		return false;
	column = TupleDescAttr(self->row->tts_tupleDescriptor, field->column);
	if (column->atttypid != field->type ||
		(column->atttypmod >= 0 && column->atttypmod != field->typmod))
		return false;
	self->is_given[field->column] = true;
	self->row->tts_values[field->column] = field->datum;
	self->row->tts_isnull[field->column] = false;
	return true;
}

/*
 * Make the decoder's row, misfits and unknown field from a record.  Each field that was ambiguous
 * is marked with the convention that it was read by.  Call in a short-lived memory context.
 */
void
decoder_decode(Decoder *self, Record *record)
{
	TupleTableSlot *row = ExecClearTuple(self->row);
	Datum *extra = row->tts_values + self->width;

	memset(row->tts_isnull, true, sizeof(bool) * self->width);
	memset(self->is_given, false, sizeof(bool) * self->width);
	self->misfits = NIL;
	self->unknown_field = NULL;
	if (record->flaw != NULL)
	{
		if (record->is_binary)
			typed_record_to_json(record);
		self->misfits = list_make1(pstrdup(record->flaw));
		rescue_add(&self->rescue, FLAW_KEY,
				   &(Field){FIELD_TEXT, .value = record->text, .length = record->length});
	}
	for (int i = 0; i < record->count; i++)
	{
		Field *field = &record->fields[i];

		if (field->kind == FIELD_DATUM)
		{
			Assert(record->is_binary);
			if (take_datum(self, field))
				continue;
			typed_field_to_json(field);
		}
		if (field->kind == FIELD_NULL)
			continue;
		if (field->column >= 0)
			decode_field(self, record, i);
		else if (field->kind != FIELD_TEXT || !field_is_blank(field))
		{
			self->unknown_field = decoder_field_name(self, record, i);
			rescue_add(&self->rescue, self->unknown_field, field);
		}
	}
	if (record->is_binary && self->misfits != NIL)
		typed_record_to_json(record);
	extra[FILE_NAME] = self->name;
	extra[FILE_LINE] = Int64GetDatum(record->line);
	row->tts_isnull[self->width + FILE_NAME] = row->tts_isnull[self->width + FILE_LINE] = false;
	extra[FILE_RESCUED] =
		rescue_finish(&self->rescue, &row->tts_isnull[self->width + FILE_RESCUED]);
	ExecStoreVirtualTuple(row);
}

/* The name of a column that a header lacks, or NULL. */
char *
decoder_find_missing(const Decoder *self, const FileReader *reader)
{
	Bitmapset *missing = bms_add_range(NULL, 0, self->width - 1);

	for (int i = 0; i < reader->width; i++)
	{
		if (reader->header[i].column >= 0)
			missing = bms_del_member(missing, reader->header[i].column);
	}
	return bms_is_empty(missing) ? NULL : column_name(self, bms_next_member(missing, -1));
}
