/*
 * Records that do not fit their columns, on their way into quarantine and out again.
 *
 * Such a record never reached the query, so quarantine keeps its fields as the file had them, and
 * its origin as "file:line".  In front of each value stand the letter of its kind and one for how
 * it was settled, so that a replay needs no file.  Before the fields comes a pair of our own: the
 * key of the reading that rejected it, and its flaw or null.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "format/value/json.h"
#include "source/files/conventions.h"
#include "source/files/reject.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/query.h"

enum
{
	COL_REASONS,
	COL_RECORD,
	COL_NAMES,
	COL_VALUES,
	COL_RAW,
	COL_ORIGIN,
	COLUMNS
};

#define NO_CONVENTION 'A' /* the others follow it */

Rejects *
rejects_create(const char *key)
{
	const Oid types[COLUMNS] = {TEXTARRAYOID, JSONBOID, TEXTARRAYOID,
								TEXTARRAYOID, BYTEAOID, TEXTOID};
	Rejects *rejects = palloc(sizeof(Rejects));

	rejects->key = pstrdup(key);
	rejects->desc = CreateTemplateTupleDesc(COLUMNS);
	for (int i = 0; i < COLUMNS; i++)
		TupleDescInitEntry(rejects->desc, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	rejects->rows = tuplestore_begin_heap(false, false, work_mem);
	return rejects;
}

/* Text that had a zero byte can never fit, however it is spelled here. */
static char *
stored_value(const Field *field)
{
	bool is_json = field->kind != FIELD_TEXT && field->kind != FIELD_NULL;
	bool has_zero = !is_json && memchr(field->value, '\0', field->length) != NULL;

	return psprintf("%c%c%s", has_zero ? FIELD_UNREADABLE : field->kind,
					NO_CONVENTION + field->settled,
					is_json ? text_without_zeros(field->json, field->json_length) :
							  text_without_zeros(field->value, field->length));
}

/* The record is the one that the decoder had last.  Call in a short-lived memory context. */
void
rejects_put(Rejects *rejects, Decoder *decoder, const Record *record)
{
	List *names = list_make1(rejects->key);
	List *stored = list_make1(unconstify(char *, record->flaw));
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};

	for (int i = 0; i < record->count; i++)
	{
		names = lappend(names, decoder_field_name(decoder, record, i));
		stored = lappend(stored, stored_value(&record->fields[i]));
		if (record->fields[i].kind != FIELD_NULL)
			rescue_add(&decoder->rescue, llast(names), &record->fields[i]);
	}
	foreach_ptr(char, name, record->unread)
	{
		names = lappend(names, name);
		stored = lappend(stored, psprintf("%c%c", FIELD_UNREAD, NO_CONVENTION));
	}
	values[COL_REASONS] = strings_to_array(decoder->misfits);
	values[COL_RECORD] = rescue_finish(&decoder->rescue, &nulls[COL_RECORD]);
	values[COL_NAMES] = strings_to_array(names);
	values[COL_VALUES] = strings_to_array(stored);
	values[COL_RAW] = PointerGetDatum(cstring_to_text_with_len(record->text, record->length));
	values[COL_ORIGIN] =
		CStringGetTextDatum(psprintf("%s:" INT64_FORMAT, decoder->file, record->line));
	tuplestore_putvalues(rejects->rows, rejects->desc, values, nulls);
}

static void
quarantine_one(TupleTableSlot *row, void *arg)
{
	const Flow *flow = arg;
	Quarantined entry = {.dataset_id = flow->dataset_id, .flow = flow->name};

	slot_getallattrs(row);
	entry.reasons = strings_from_array(row->tts_values[COL_REASONS]);
	entry.record = row->tts_values[COL_RECORD];
	entry.names = strings_from_array(row->tts_values[COL_NAMES]);
	entry.values = strings_from_array(row->tts_values[COL_VALUES]);
	entry.raw = row->tts_values[COL_RAW];
	entry.origin = TextDatumGetCString(row->tts_values[COL_ORIGIN]);
	quarantine_add(&entry);
}

void
rejects_quarantine(Rejects *rejects, const Flow *flow)
{
	(void) sink_drain(rejects->rows, rejects->desc,
					  (RowSink){quarantine_one, unconstify(Flow *, flow)});
}

/* Each reading without STREAM has a key that starts so.  A stream's is its number. */
bool
reject_key_is_whole(const char *key)
{
	return *key == '/';
}

static bool
is_of_whole_reading(Quarantined *entry, void *flow)
{
	return entry->origin != NULL && strcmp(entry->flow, ((const Flow *) flow)->name) == 0 &&
		   reject_key_is_whole(linitial(entry->names));
}

/* Readings without STREAM describe the files as they are now, so each run replaces their rejects.
 */
void
rejects_forget_whole_readings(const Flow *flow)
{
	(void) quarantine_visit(flow->dataset_id, is_of_whole_reading, unconstify(Flow *, flow));
}

static char *
origin_file(const Quarantined *entry)
{
	return pnstrdup(entry->origin, strrchr(entry->origin, ':') - entry->origin);
}

/* The key of the stream that rejected an entry's record, or NULL if no stream of files did. */
const char *
reject_stream_key(const Quarantined *entry)
{
	const char *key = linitial(entry->names);

	return isdigit((unsigned char) *key) ? key : NULL;
}

/*
 * Which of a flow's streams of files an entry with this key belongs to, or -1.  If its own stream
 * no longer reads its file, it belongs to the only one that does.
 */
int
reject_find_stream(const Quarantined *entry, const char *key, List *calls)
{
	int found = -1;
	int count = 0;

	foreach_ptr(FileCall, call, calls)
	{
		if (!call_reads_file(call, origin_file(entry)))
			continue;
		found = foreach_current_index(call);
		count++;
		if (found == pg_strtoint32(key))
			return found;
	}
	return count == 1 ? found : -1;
}

static void
restore_field(Record *record, char *name, const char *stored, const Decoder *decoder)
{
	const char *null_string = decoder->options->null_string;
	Field *field = record_add_field(record);
	int length = (int) strlen(stored + 2);

	*field = (Field){*stored,
					 .value = stored + 2,
					 .length = length,
					 .json = stored + 2,
					 .json_length = length,
					 .name = name,
					 .settled = stored[1] - NO_CONVENTION};
	if (field->kind != FIELD_TEXT && field->kind != FIELD_NULL && field->kind != FIELD_UNREADABLE)
		json_set_field(field, field->value, field->length);
	if (field->kind == FIELD_TEXT && !decoder->options->has_header)
		field->column = record->count <= decoder->width ? record->count - 1 : -1;
	else
		field->column = matcher_find(decoder->matcher, name, (int) strlen(name));
	if ((field->kind == FIELD_TEXT || field->kind == FIELD_STRING) && null_string != NULL &&
		field_is(field, null_string))
		field->kind = FIELD_NULL;
}

static bool
is_wanted(const Decoder *decoder, const char *name)
{
	int column = matcher_find(decoder->matcher, name, (int) strlen(name));

	return column >= 0 && matcher_wanted(decoder->matcher, column) != NULL;
}

/*
 * The row that the call now makes of an entry.  If that has still to be rejected, return NULL, with
 * the entry's reasons brought up to date.  Call in a short-lived memory context.
 */
TupleTableSlot *
reject_decode(Quarantined *entry, const FileCall *call, bool keeps_rescued)
{
	Decoder *decoder = decoder_create(&call->format, call->desc, call->unused);
	Record record = record_create();

	/* No schema can tell where the fields of a record with a flaw belong. */
	if (linitial(entry->values) != NULL)
		return NULL;
	conventions_load(decoder->settler, flow_by_name(entry->dataset_id, entry->flow), call);
	decoder_begin_file(decoder, origin_file(entry));
	settler_begin_file(decoder->settler, (FileSpan){decoder->file}, NULL);
	record.line = pg_strtoint64(strrchr(entry->origin, ':') + 1);
	for (int i = 1; i < list_length(entry->names); i++)
	{
		char *name = list_nth(entry->names, i);
		const char *stored = list_nth(entry->values, i);

		if (*stored != FIELD_UNREAD)
			restore_field(&record, name, stored, decoder);
		else if (is_wanted(decoder, name))
		{
			entry->reasons = list_make1(
				psprintf("%s was not read from the file, so it needs a full refresh", name));
			return NULL;
		}
	}
	decoder_decode(decoder, &record);
	if (decoder->misfits == NIL || keeps_rescued)
		return decoder->row;
	entry->reasons = decoder->misfits;
	return NULL;
}
