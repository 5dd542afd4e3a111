/*
 * Records that do not fit their columns, on their way into quarantine and out again.
 *
 * Such a record never reached the query, so quarantine keeps its fields as the file had them, and
 * its origin as "file:line".  Each value has the letter of its kind in front.  A replay needs no
 * file, since whatever depended on the rest of the file has been rewritten so that it does not.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "format/json.h"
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

static TupleDesc
reject_desc(void)
{
	const Oid types[COLUMNS] = {TEXTARRAYOID, JSONBOID, TEXTARRAYOID,
								TEXTARRAYOID, BYTEAOID, TEXTOID};
	TupleDesc desc = CreateTemplateTupleDesc(COLUMNS);

	for (int i = 0; i < COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	return desc;
}

/* Text that had a zero byte can never fit, however it is spelled here. */
static char *
stored_value(const Field *field)
{
	if (field->kind != FIELD_TEXT)
		return psprintf("%c%s", field->kind, text_without_zeros(field->json, field->json_length));
	if (memchr(field->value, '\0', field->length) != NULL)
		return psprintf("%c%s", FIELD_UNREADABLE, text_without_zeros(field->value, field->length));
	return psprintf("%c%s", field->kind, pnstrdup(field->value, field->length));
}

/* The record is the one that the decoder had last.  Call in a short-lived memory context. */
void
rejects_put(Tuplestorestate *rejects, Decoder *decoder, const Record *record)
{
	List *names = record->flaw ? list_make1(FLAW_KEY) : NIL;
	List *stored = record->flaw ? list_make1(NULL) : NIL;
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};

	for (int i = 0; i < record->count; i++)
	{
		if (record->fields[i].kind == FIELD_NULL)
			continue;
		names = lappend(names, decoder_field_name(decoder, record, i));
		stored = lappend(stored, stored_value(&record->fields[i]));
		rescue_add(&decoder->rescue, llast(names), &record->fields[i]);
	}
	values[COL_REASONS] = strings_to_array(decoder->misfits);
	values[COL_RECORD] = rescue_finish(&decoder->rescue, &nulls[COL_RECORD]);
	values[COL_NAMES] = strings_to_array(names);
	values[COL_VALUES] = strings_to_array(stored);
	values[COL_RAW] = PointerGetDatum(cstring_to_text_with_len(record->text, record->length));
	values[COL_ORIGIN] =
		CStringGetTextDatum(psprintf("%s:" INT64_FORMAT, decoder->span.name, record->line));
	tuplestore_putvalues(rejects, reject_desc(), values, nulls);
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
rejects_quarantine(Tuplestorestate *rejects, const Flow *flow)
{
	(void) sink_drain(rejects, reject_desc(), (RowSink){quarantine_one, unconstify(Flow *, flow)});
}

static char *
origin_file(const Quarantined *entry)
{
	return pnstrdup(entry->origin, strrchr(entry->origin, ':') - entry->origin);
}

/* Would the call read the file that an entry came from? */
bool
reject_is_from(const Quarantined *entry, const FileCall *call)
{
	const char *file = origin_file(entry);
	size_t length = strlen(call->pattern->volume);

	return pg_strncasecmp(file, call->pattern->volume, length) == 0 && file[length] == '/' &&
		   pattern_match(call->pattern, file + length + 1) == PATH_MATCHES;
}

static void
restore_field(Field *field, char *name, const char *stored, const Decoder *decoder)
{
	const char *null_string = decoder->options->null_string;

	*field = (Field){*stored, stored + 1, (int) strlen(stored + 1), .name = name};
	field->json = field->value;
	field->json_length = field->length;
	if (field->kind != FIELD_TEXT && field->kind != FIELD_UNREADABLE)
		json_set_field(field, field->value, field->length);
	if ((field->kind == FIELD_TEXT || field->kind == FIELD_STRING) &&
		string_equal(null_string, pnstrdup(field->value, field->length)))
		field->kind = FIELD_NULL;
	field->column = matcher_find(decoder->matcher, name, (int) strlen(name));
}

/*
 * The row that the call now makes of an entry.  If that has still to be rejected, return NULL, with
 * the entry's reasons brought up to date.  Call in a short-lived memory context.
 */
TupleTableSlot *
reject_decode(Quarantined *entry, const FileCall *call, bool keeps_rescued)
{
	Decoder *decoder = decoder_create(&call->format, call->desc);
	Record record = record_create();

	decoder_begin_file(decoder, (FileSpan){origin_file(entry), -1});
	record.line = pg_strtoint64(strrchr(entry->origin, ':') + 1);
	foreach_ptr(char, name, entry->names)
	{
		const char *stored = list_nth(entry->values, foreach_current_index(name));

		/* No schema can tell where the fields of a record with a flaw belong. */
		if (stored == NULL)
			return NULL;
		restore_field(record_add_field(&record), name, stored, decoder);
	}
	decoder_decode(decoder, &record);
	if (decoder->misfits == NIL || keeps_rescued)
		return decoder->row;
	entry->reasons = decoder->misfits;
	return NULL;
}
