/*
 * Reading one version of an object, at any offset.
 *
 * Every request names the ETag that was listed, and every answer must show that ETag and just the
 * bytes that were asked for.  So no reader sees a mix of two versions, or an error page as data.
 *
 * A small object is fetched whole.  A large one is fetched in ranges, of which a bounded number are
 * kept.  Ranges that follow each other form a run, and the longer a run is, the further it is read
 * ahead.  So a scan keeps several requests under way, while a reader that picks a few columns from
 * a file fetches little else.  There may be many runs at once.  If they push out what has been read
 * ahead, and it is wanted after all, they all read less far ahead from then on.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "format/file/bytes.h"
#include "source/files/s3_object.h"
#include "source/files/s3_request.h"
#include "util/compat.h"
#include "util/transfer.h"

#define KILOBYTE INT64CONST(1024)

#define SMALL_OBJECT_BYTES (1024 * KILOBYTE)
#define LEAST_RANGE_BYTES (64 * KILOBYTE)
#define MOST_RANGE_BYTES (2048 * KILOBYTE)
#define MOST_AHEAD_BYTES (4 * MOST_RANGE_BYTES)
#define KEPT_BYTES (2 * MOST_AHEAD_BYTES)

/* A run is read ahead by this part of its length. */
#define AHEAD_DIVISOR 4

#define MAX_DROPPED ((int) (KEPT_BYTES / LEAST_RANGE_BYTES))

typedef struct Range
{
	int64 start;
	int64 end;
	int64 run_start;
	S3Request *request;
	const char *bytes; /* NULL until they have come and been checked */
	bool is_used_up;   /* its last byte has been read */
} Range;

typedef struct Object
{
	MemoryContext context;
	const Bucket *bucket;
	char *name;
	char *path;
	char *etag;
	int64 size;

	List *ranges; /* they do not overlap; the one that was read longest ago comes first */
	int64 kept_bytes;
	List *
		dropped; /* the last ranges that went before they were used up; only their ends are valid */
	int64 most_ahead;
} Object;

/* What a listed file keeps in order to be read: its ETag, a space, and its path in a URL. */
char *
s3_object_version(const S3Entry *entry)
{
	return psprintf("%s /%s", entry->etag,
					url_escape(entry->key, entry->key_length, S3_UNRESERVED "/"));
}

static Range *
find_range(List *ranges, int64 offset)
{
	foreach_ptr(Range, range, ranges)
	{
		if (range->start <= offset && offset < range->end)
			return range;
	}
	return NULL;
}

/* Drop the oldest range that has been used up, or failing that the oldest of all. */
static void
drop_range(Object *object)
{
	Range *dropped = linitial(object->ranges);

	foreach_ptr(Range, range, object->ranges)
	{
		if (range->is_used_up)
		{
			dropped = range;
			break;
		}
	}
	object->ranges = list_delete_ptr(object->ranges, dropped);
	object->kept_bytes -= dropped->end - dropped->start;
	s3_request_free(dropped->request);
	if (dropped->is_used_up)
		pfree(dropped);
	else
		object->dropped = lappend(object->dropped, dropped);
	if (list_length(object->dropped) > MAX_DROPPED)
	{
		pfree(linitial(object->dropped));
		object->dropped = list_delete_first(object->dropped);
	}
}

/* If the bytes at an offset were fetched once and dropped unread, read less far ahead. */
static void
note_miss(Object *object, int64 offset)
{
	if (find_range(object->dropped, offset) == NULL)
		return;
	object->most_ahead = Max(object->most_ahead / 2, LEAST_RANGE_BYTES);
	list_free_deep(object->dropped);
	object->dropped = NIL;
}

/* How far to read ahead of an offset in a run. */
static int64
bytes_ahead(const Object *object, int64 run_start, int64 offset)
{
	return Min((offset - run_start) / AHEAD_DIVISOR, object->most_ahead);
}

/* Ask for the bytes from an offset that no range has.  The range may be longer or shorter. */
static Range *
start_range(Object *object, int64 start, int64 wanted)
{
	MemoryContext previous = MemoryContextSwitchTo(object->context);
	const Range *before = find_range(object->ranges, start - 1);
	Range *range = palloc0(sizeof(Range));
	char text[2 * MAXINT8LEN + 2];
	int64 length;

	note_miss(object, start);
	range->start = start;
	range->run_start = before != NULL ? before->run_start : start;
	length = Max(wanted, bytes_ahead(object, range->run_start, start));
	length = Min(Max(length, LEAST_RANGE_BYTES), MOST_RANGE_BYTES);
	range->end = Min(start + length, object->size);
	foreach_ptr(Range, other, object->ranges)
	{
		if (other->start > start)
			range->end = Min(range->end, other->start);
	}
	length = range->end - start;
	while (object->kept_bytes + length > KEPT_BYTES)
		drop_range(object);

	snprintf(text, sizeof(text), INT64_FORMAT "-" INT64_FORMAT, start, range->end - 1);
	range->request = s3_request_start(
		object->bucket,
		(S3Target){object->path, object->etag, length < object->size ? text : NULL, (int) length});
	object->ranges = lappend(object->ranges, range);
	object->kept_bytes += length;
	MemoryContextSwitchTo(previous);
	return range;
}

/* Does an answer with the right ETag have just the range's bytes? */
static bool
fills_range(const Object *object, const Range *range, const S3Answer *answer)
{
	char expected[S3_HEADER_BYTES];

	if (answer->status == HTTP_OK && range->end - range->start < object->size)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("could not read file \"%s\"", object->name),
				errdetail("The server sent all of it when it was asked for a part."),
				errhint("Use an endpoint that honors the Range header."));
	snprintf(expected, sizeof(expected), "bytes " INT64_FORMAT "-" INT64_FORMAT "/" INT64_FORMAT,
			 range->start, range->end - 1, object->size);
	return !answer->is_too_long && answer->length == range->end - range->start &&
		   (answer->status == HTTP_OK || strcmp(answer->range, expected) == 0);
}

/* Wait for a range's bytes.  False if the object has been removed or replaced since it was listed.
 */
static bool
await_range(const Object *object, Range *range)
{
	while (range->bytes == NULL)
	{
		const S3Answer *answer = s3_request_wait(range->request);
		char *etag;

		if (answer->status == HTTP_PRECONDITION_FAILED ||
			(answer->status == HTTP_NOT_FOUND && strcmp(s3_error_code(answer), "NoSuchKey") == 0))
			return false;
		if (answer->status != HTTP_OK && answer->status != HTTP_PARTIAL_CONTENT)
			s3_refuse_answer(object->bucket, object->name, answer);

		/* Some servers ignore If-Match. */
		etag = s3_bare_etag(answer->etag);
		if (etag != NULL && strcmp(etag, object->etag) != 0)
			return false;
		if (etag != NULL && fills_range(object, range, answer))
			range->bytes = answer->body;
		else
			s3_request_retry(
				range->request,
				psprintf("The server's answer is not the content of \"%s\".", object->name));
		if (etag != NULL)
			pfree(etag);
	}
	return true;
}

/* Ask for what is missing from an offset up to a limit.  Bytes up to wanted_end are sure to be
 * read. */
static void
request_bytes(Object *object, int64 offset, int64 wanted_end, int64 limit)
{
	while (offset < Min(limit, object->size))
	{
		const Range *range = find_range(object->ranges, offset);

		if (range == NULL)
			range = start_range(object, offset, wanted_end - offset);
		offset = range->end;
	}
}

static int
object_read_at(const FileSpan *span, int64 offset, char *buffer, int size)
{
	Object *object = span->handle;
	int64 end = Min(offset + size, object->size);
	int64 at = offset;

	while (at < end)
	{
		Range *range = find_range(object->ranges, at);
		int64 stop;

		if (range == NULL)
			range = start_range(object, at, end - at);
		if (!await_range(object, range))
			span_refuse_change(*span);
		stop = Min(end, range->end);
		memcpy(buffer + (at - offset), range->bytes + (at - range->start), stop - at);
		at = stop;
		range->is_used_up = stop == range->end;
		if (range != llast(object->ranges))
			object->ranges = lappend(list_delete_ptr(object->ranges, range), range);

		/* This may drop the range. */
		request_bytes(
			object, at, end,
			Min(end + bytes_ahead(object, range->run_start, at), at + object->most_ahead));
	}
	s3_requests_advance();
	return (int) (at - offset);
}

/* Ask for the start of an object, which lasts until the current memory context is reset. */
void *
s3_object_prefetch(const ListedFile *listed)
{
	Object *object = palloc(sizeof(Object));
	size_t etag_length = strcspn(listed->version, " ");

	*object = (Object){.context = CurrentMemoryContext,
					   .bucket = listed->volume->root,
					   .name = pstrdup(listed->name),
					   .path = pstrdup(listed->version + etag_length + 1),
					   .etag = pnstrdup(listed->version, etag_length),
					   .size = listed->stamp.size,
					   .most_ahead = MOST_AHEAD_BYTES};
	if (object->size > 0)
		(void) start_range(object, 0, object->size <= SMALL_OBJECT_BYTES ? object->size : 1);
	s3_requests_advance();
	return object;
}

bool
s3_object_open(const ListedFile *listed, FileSpan *span, FileStamp *stamp)
{
	Object *object = listed->prefetched != NULL ? listed->prefetched : s3_object_prefetch(listed);

	span->size = object->size;
	span->read_at = object_read_at;
	span->handle = object;
	*stamp = listed->stamp;
	return object->ranges == NIL || await_range(object, linitial(object->ranges));
}
