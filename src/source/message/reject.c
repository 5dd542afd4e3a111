/*
 * Messages that made no row, on their way into quarantine and out again.
 *
 * Quarantine keeps the value as its raw bytes, and "topic:partition:offset" as its origin.  Its
 * fields are the rest of the message, in the order below, then each header's name and value in hex,
 * and last its _seq.  Entries of version 0.1.0 lack that, and have no ranks of their own.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "source/message/reject.h"
#include "util/compat.h"

/* The first field's name, which tells these entries from those of files. */
#define TOPIC_FIELD "_topic"

enum
{
	FIELD_TOPIC,
	FIELD_PARTITION,
	FIELD_OFFSET,
	FIELD_TIMESTAMP,
	FIELD_LOG_POSITION,
	FIELD_LOGGED_AT,
	FIELD_KEY,
	FIELD_HEADERS
};

static char *
to_hex(Slice slice)
{
	char *hex = slice.data ? palloc(((Size) slice.length * 2) + 1) : NULL;

	if (hex != NULL)
		hex[hex_encode(slice.data, slice.length, hex)] = '\0';
	return hex;
}

/* A zero byte follows the result. */
static Slice
from_hex(const char *hex)
{
	char *bytes = hex ? palloc0((strlen(hex) / 2) + 1) : NULL;

	return (Slice){bytes, hex ? (int) hex_decode(hex, strlen(hex), bytes) : 0};
}

char *
message_origin(const Message *message)
{
	return psprintf("%s:%d:" INT64_FORMAT, message->topic, message->partition, message->offset);
}

/* The record is jsonb, or 0.  Call in a short-lived memory context. */
void
message_quarantine(const Flow *flow, const Message *message, Rank rank, char *reason, Datum record)
{
	const int64 numbers[] = {message->partition, message->offset, message->timestamp, rank.position,
							 rank.at};
	Quarantined entry = {.dataset_id = flow->dataset_id,
						 .flow = flow->name,
						 .reasons = list_make1(reason),
						 .record = record,
						 .names = list_make1(TOPIC_FIELD),
						 .values = list_make1(pstrdup(message->topic)),
						 .origin = message_origin(message)};

	for (size_t i = 0; i < lengthof(numbers); i++)
		entry.values = lappend(entry.values, psprintf(INT64_FORMAT, numbers[i]));
	entry.values = lappend(entry.values, to_hex(message->key));
	for (int i = 0; i < message->header_count; i++)
	{
		const Header *header = &message->headers[i];

		entry.values =
			lappend(entry.values, to_hex((Slice){header->name, (int) strlen(header->name)}));
		entry.values = lappend(entry.values, to_hex(header->value));
	}
	entry.values = lappend(entry.values, psprintf(INT64_FORMAT, rank.seq));
	if (message->value.data != NULL)
		entry.raw =
			PointerGetDatum(cstring_to_text_with_len(message->value.data, message->value.length));
	quarantine_add(&entry);
}

bool
entry_is_message(const Quarantined *entry)
{
	return entry->origin != NULL && strcmp(linitial(entry->names), TOPIC_FIELD) == 0;
}

static int64
number_field(const Quarantined *entry, int field)
{
	return pg_strtoint64(list_nth(entry->values, field));
}

/*
 * Rebuild a quarantined message and its ranks.  An entry of version 0.1.0 has none, and gets its
 * offset and the position that its partition's events had reached.
 */
const Message *
message_from_entry(const Quarantined *entry, Rank *rank, bool *is_ranked)
{
	Message *message = palloc0(sizeof(Message));

	*is_ranked = (list_length(entry->values) - FIELD_HEADERS) % 2 == 1;
	*rank = (Rank){number_field(entry, *is_ranked ? list_length(entry->values) - 1 : FIELD_OFFSET),
				   number_field(entry, FIELD_LOG_POSITION), number_field(entry, FIELD_LOGGED_AT)};
	message->topic = list_nth(entry->values, FIELD_TOPIC);
	message->partition = (int32) number_field(entry, FIELD_PARTITION);
	message->offset = number_field(entry, FIELD_OFFSET);
	message->timestamp = number_field(entry, FIELD_TIMESTAMP);
	message->key = from_hex(list_nth(entry->values, FIELD_KEY));
	if (entry->raw != (Datum) 0)
	{
		const bytea *raw = DatumGetByteaPP(entry->raw);

		message->value = (Slice){VARDATA_ANY(raw), (int) VARSIZE_ANY_EXHDR(raw)};
	}
	message->header_count = (list_length(entry->values) - FIELD_HEADERS) / 2;
	message->headers = palloc(sizeof(Header) * message->header_count);
	for (int i = 0; i < message->header_count; i++)
		message->headers[i] =
			(Header){from_hex(list_nth(entry->values, FIELD_HEADERS + (i * 2))).data,
					 from_hex(list_nth(entry->values, FIELD_HEADERS + (i * 2) + 1))};
	return message;
}
