/*
 * Messages in one piece, to be kept in memory or in a temporary file.
 */
#include "postgres.h"

#include "source/kafka/packed.h"
#include "util/compat.h"

/* After it come the key, the value, and each header's name and value. */
typedef struct PackedHeader
{
	int64 offset;
	int64 timestamp;
	int32 partition;
	int32 header_count;
} PackedHeader;

static Size
slice_size(Slice slice)
{
	return sizeof(int32) + (slice.data ? slice.length : 0);
}

static char *
put_slice(char *at, Slice slice)
{
	int32 length = slice.data ? slice.length : -1;

	memcpy(at, &length, sizeof(length));
	if (slice.data != NULL)
		memcpy(at + sizeof(length), slice.data, length);
	return at + slice_size(slice);
}

static Slice
take_slice(const char **at)
{
	Slice slice;
	int32 length;

	memcpy(&length, *at, sizeof(length));
	slice = length < 0 ? (Slice){NULL} : (Slice){*at + sizeof(length), length};
	*at += slice_size(slice);
	return slice;
}

static Slice
name_of(const Header *header)
{
	return (Slice){header->name, (int) strlen(header->name) + 1};
}

bytea *
message_pack(const Message *message)
{
	PackedHeader fixed = {message->offset, message->timestamp, message->partition,
						  message->header_count};
	Size size =
		VARHDRSZ + sizeof(PackedHeader) + slice_size(message->key) + slice_size(message->value);
	bytea *packed;
	char *at;

	for (int i = 0; i < message->header_count; i++)
		size += slice_size(name_of(&message->headers[i])) + slice_size(message->headers[i].value);
	packed = palloc(size);
	SET_VARSIZE(packed, size);
	memcpy(VARDATA(packed), &fixed, sizeof(PackedHeader));
	at = put_slice(put_slice(VARDATA(packed) + sizeof(PackedHeader), message->key), message->value);
	for (int i = 0; i < message->header_count; i++)
		at = put_slice(put_slice(at, name_of(&message->headers[i])), message->headers[i].value);
	return packed;
}

/* The result points into the packed one.  Call in a short-lived memory context. */
const Message *
message_unpack(const bytea *packed, const char *topic)
{
	const char *at = VARDATA_ANY(packed) + sizeof(PackedHeader);
	Message *message = palloc(sizeof(Message));
	PackedHeader fixed;

	memcpy(&fixed, VARDATA_ANY(packed), sizeof(PackedHeader));
	*message = (Message){topic, fixed.partition, fixed.offset, fixed.timestamp};
	message->key = take_slice(&at);
	message->value = take_slice(&at);
	message->header_count = fixed.header_count;
	message->headers = palloc(sizeof(Header) * Max(fixed.header_count, 0));
	for (int i = 0; i < fixed.header_count; i++)
	{
		message->headers[i].name = take_slice(&at).data;
		message->headers[i].value = take_slice(&at);
	}
	return message;
}
