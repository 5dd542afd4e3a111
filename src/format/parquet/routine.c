/*
 * The format "parquet".
 *
 * The server reads the footer, and copies the wanted columns to a temporary file, a row group or a
 * few at a time (extract.c).  DuckDB unpacks and decodes those pages in a program of its own
 * (program.c), and the server gives the values their meaning (row.c, scalar.c).
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "format/file/folders.h"
#include "format/file/place.h"
#include "format/file/reader.h"
#include "format/parquet/extract.h"
#include "format/parquet/program.h"
#include "format/parquet/row.h"

typedef struct ParquetReader
{
	FileReader base; /* must be first */
	MemoryContext context;
	const Matcher *matcher;
	ParquetFooter *footer;
	List *wanted; /* of the root's children */

	Program *program; /* NULL before the first row and after the last */
	RowReader rows;
	int64 rows_left; /* of the extract */
} ParquetReader;

static void
set_header(FileReader *reader, const ParquetNode *root)
{
	reader->has_header = true;
	reader->width = root->child_count;
	reader->header = palloc0(sizeof(Field) * reader->width);
	for (int i = 0; i < reader->width; i++)
	{
		if (*root->children[i].name != '\0')
			reader->header[i].name = root->children[i].name;
	}
	reader_rename_repeats(reader);
}

static TupleDesc
parquet_infer(FileSpan span, const FormatOptions *options)
{
	const ParquetNode *root = span.size > 0 ? footer_open(span)->root : &(ParquetNode){0};
	TupleDesc desc = CreateTemplateTupleDesc(root->child_count);
	FileReader names = {0};

	set_header(&names, root);
	for (int i = 0; i < root->child_count; i++)
	{
		const char *name = names.header[i].name != NULL ? names.header[i].name : "";
		int32 typmod;
		Oid type = node_column_type(&root->children[i], &typmod);

		/* A descriptor would cut a long name short. */
		if (strlen(name) >= NAMEDATALEN)
			name = field_column_name(name, (int) strlen(name));
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), name, type, typmod, 0);
	}
	return desc;
}

/*
 * Choose the fields to read.  One that matches no column is rescued if the columns were inferred,
 * since it is new.  If they were declared, it was left out on purpose.
 */
static void
choose_fields(ParquetReader *self, const FormatOptions *options)
{
	FileReader *reader = &self->base;

	for (int i = 0; i < reader->width; i++)
	{
		ParquetNode *node = &self->footer->root->children[i];
		int column = reader->header[i].column;

		if (column >= 0 ? matcher_wanted(self->matcher, column) == NULL : !options->is_inferred)
		{
			if (reader->header[i].name != NULL)
				reader->record.unread =
					lappend(reader->record.unread, unconstify(char *, reader->header[i].name));
			continue;
		}
		if (node->unsupported != NULL)
			PLACE_ERROR((Place){self->footer->data.name}, ERRCODE_FEATURE_NOT_SUPPORTED,
						psprintf("column \"%s\" has %s", node->name, node->unsupported),
						errhint("Write it as JSON text, or leave it out of the option schema."));
		self->wanted = lappend(self->wanted, node);
	}
}

static FileReader *
parquet_open(FileSpan span, const FormatOptions *options, const Matcher *matcher)
{
	ParquetReader *self = palloc0(sizeof(ParquetReader));
	FileReader *reader = &self->base;

	reader->record = record_create();
	reader->record.is_binary = true;
	if (span.size == 0)
		return reader;

	self->context = CurrentMemoryContext;
	self->matcher = matcher;
	self->rows.footer = self->footer = footer_open(span);
	initStringInfo(&self->rows.frame);
	set_header(reader, self->footer->root);
	if (!reader_match_header(reader, matcher, span.name) && reader->width > 0 &&
		folder_fields(span.name) == NIL)
		PLACE_ERROR((Place){span.name}, ERRCODE_BAD_COPY_FILE_FORMAT, "it has none of the columns",
					errdetail("Its first column is \"%s\".", self->footer->root->children->name),
					errhint("Check the option schema, or leave the file out of the path."));
	choose_fields(self, options);
	return reader;
}

pg_noreturn static void
refuse_row_count(const ParquetReader *self)
{
	parquet_refuse_damage(self->footer->data.name,
						  "Its pages do not hold as many rows as its footer says.");
}

/* Have the program start on the next row groups.  False at the end of the file. */
static bool
begin_extract(ParquetReader *self)
{
	StringInfo frame = &self->rows.frame;

	if (self->program != NULL &&
		(frame->cursor < frame->len || program_read_frame(self->program, frame)))
		refuse_row_count(self);
	if (self->footer == NULL || !footer_next_group(self->footer))
	{
		if (self->program != NULL)
			program_release(self->program);
		self->program = NULL;
		return false;
	}

	/* If no field is wanted, the footer tells all: how many rows there are. */
	if (self->wanted == NIL)
	{
		self->rows_left = self->footer->rows;
		return true;
	}
	if (self->program == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);

		self->program = program_acquire(self->footer->data.name);
		MemoryContextSwitchTo(previous);
	}
	self->rows_left = extract_write(self->footer, self->wanted, program_input(self->program));
	program_begin(self->program);
	return true;
}

static bool
parquet_next(FileReader *reader)
{
	ParquetReader *self = (ParquetReader *) reader;
	StringInfo frame = &self->rows.frame;
	Record *record = &reader->record;
	int start;

	CHECK_FOR_INTERRUPTS();
	if (self->rows_left == 0 && !begin_extract(self))
		return false;
	if (self->program != NULL && frame->cursor == frame->len &&
		!program_read_frame(self->program, frame))
		refuse_row_count(self);
	self->rows_left--;
	self->rows.line = ++record->line;

	start = frame->cursor;
	record->count = 0;
	foreach_ptr(ParquetNode, node, self->wanted)
	{
		const Field *header = &reader->header[node - self->footer->root->children];
		Field *field = record_add_field(record);

		field->name = header->name;
		field->column = header->column;
		row_read_field(&self->rows, node,
					   field->column >= 0 ? matcher_wanted(self->matcher, field->column) : NULL,
					   field);
	}
	record->length = Max(frame->cursor - start, 1);
	return true;
}

extern const FormatRoutine parquet_format;

const FormatRoutine parquet_format = {
	.name = "parquet",
	.extensions = {".parquet", ".parq", ".pq"},
	.signature = PARQUET_MAGIC "\x15", /* the first field of a page's header */
	.may_have_table_log = true,
	.infer = parquet_infer,
	.open = parquet_open,
	.next = parquet_next,
};
