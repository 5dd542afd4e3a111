/*
 * Making rows of the records of files.
 */
#ifndef DLT_DECODER_H
#define DLT_DECODER_H

#include "executor/tuptable.h"

#include "format/file/rescue.h"
#include "format/file/settle.h"

/* A row of a file has these columns after its own. */
enum
{
	FILE_NAME,
	FILE_LINE,
	FILE_RESCUED,
	FILE_COLUMNS
};

#define RESCUED_COLUMN "_rescued_data"

/* The key in _rescued_data for the text of a record that has a flaw. */
#define FLAW_KEY "_malformed"

typedef struct Decoder
{
	/* Of the last record.  These last as long as the memory context that it was decoded in. */
	TupleTableSlot *row;
	List *misfits;			   /* a phrase for each thing that does not fit */
	const char *unknown_field; /* the name of one, or NULL */

	const FormatOptions *options;
	int width;
	Matcher *matcher;
	Settler *settler;
	bool *is_given;
	Rescue rescue;

	/* Of the file. */
	const char *file;
	Datum name;
	List *folders; /* what its folders give the columns */
} Decoder;

extern TupleDesc decoder_add_columns(TupleDesc columns);
extern bool decoder_has_column(const char *name);
extern void decoder_check_columns(TupleDesc desc);

extern Decoder *decoder_create(const FormatOptions *options, TupleDesc desc,
							   const Bitmapset *unused);
extern void decoder_begin_file(Decoder *self, const char *file);
extern void decoder_decode(Decoder *self, Record *record);
extern char *decoder_field_name(const Decoder *self, const Record *record, int position);
extern char *decoder_find_missing(const Decoder *self, const FileReader *reader);

#endif
