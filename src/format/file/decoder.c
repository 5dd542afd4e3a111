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
#include "format/file/folders.h"
#include "format/file/typed.h"
#include "util/compat.h"
#include "util/desc.h"

static const char *const extra_names[FILE_COLUMNS] = {"_file", "_line", RESCUED_COLUMN};
static const Oid extra_types[FILE_COLUMNS] = {TEXTOID, INT8OID, JSONBOID};

/* What a folder gives a column, in each row whose record has no field for it. */
typedef struct FolderValue
{
	const Field *field;
	Datum value;
	Fit fit;
} FolderValue;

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

/* The descriptor is of a whole row.  A format may leave the unused columns null. */
Decoder *
decoder_create(const FormatOptions *options, TupleDesc desc, const Bitmapset *unused)
{
	Decoder *self = palloc0(sizeof(Decoder));

	self->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->options = options;
	self->width = desc->natts - FILE_COLUMNS;
	self->matcher = matcher_create(list_truncate(column_names(desc), self->width));
	matcher_set_wanted(self->matcher, desc, unused);
	self->settler = settler_create(desc, options, self->matcher);
	self->is_given = palloc(sizeof(bool) * self->width);
	rescue_init(&self->rescue);
	return self;
}

/* A program has named the folder, so a number that is in doubt has a decimal point. */
static FolderValue *
convert_folder(const Decoder *self, const Field *field)
{
	Converter *converter = self->settler->columns[field->column].converter;
	FolderValue *folder = palloc0(sizeof(FolderValue));

	folder->field = field;
	folder->fit = convert_field(
		converter, field, converter->family == FAMILY_DATE ? converter->stated : DECIMAL_POINT,
		&folder->value);
	return folder;
}

/*
 * Take the file's name, and the values of its folders.  Call before the file is opened, in a memory
 * context that lasts as long as it is read.
 */
void
decoder_begin_file(Decoder *self, const char *file)
{
	Bitmapset *columns = NULL;
	int needed = self->width;

	self->file = file;
	self->name = CStringGetTextDatum(file);

	/* Of two folders for one column, the inner comes first and counts. */
	self->folders = NIL;
	foreach_ptr(Field, field, folder_fields(file))
	{
		field->column = matcher_find(self->matcher, field->name, (int) strlen(field->name));
		if (field->column < 0)
			continue;
		self->folders = lcons(convert_folder(self, field), self->folders);
		columns = bms_add_member(columns, field->column);
	}
	while (needed > 0 && bms_is_member(needed - 1, columns))
		needed--;
	matcher_set_needed(self->matcher, needed);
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

static bool
record_has_column(const Record *record, int column)
{
	for (int i = 0; i < record->count; i++)
	{
		if (record->fields[i].column == column)
			return true;
	}
	return false;
}

static void
take_folders(Decoder *self, const Record *record)
{
	foreach_ptr(FolderValue, folder, self->folders)
	{
		int column = folder->field->column;

		/* A field that is null still comes before the folder. */
		if (self->is_given[column] || record_has_column(record, column))
			continue;
		self->is_given[column] = true;
		self->row->tts_values[column] = folder->value;
		self->row->tts_isnull[column] = folder->fit != FIT_VALUE;
		if (folder->fit != FIT_VALUE && folder->fit != FIT_NULL &&
			matcher_wanted(self->matcher, column) != NULL)
			note_misfit(self, folder->field, folder->fit);
	}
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
	take_folders(self, record);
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
	foreach_ptr(FolderValue, folder, self->folders)
		missing = bms_del_member(missing, folder->field->column);
	return bms_is_empty(missing) ? NULL : column_name(self, bms_next_member(missing, -1));
}
