/*
 * One page of a bucket's listing, by ListObjectsV2.
 *
 * A page that lacked some keys would pass for files that are gone.  So it counts only if it is
 * whole and well formed, and anything else is a failure, to be retried.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/timestamp.h"

#include "source/files/s3_page.h"
#include "source/files/s3_request.h"
#include "source/files/s3_xml.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/transfer.h"

/* A key has at most 1,024 bytes, each of which may be escaped. */
#define MOST_BYTES_PER_KEY 6000
#define MOST_BYTES_BESIDE_KEYS 20000

static void
add_parameter(StringInfo path, const char *name, const char *value)
{
	if (value != NULL)
		appendStringInfo(path, "%s%s=%s", path->data[path->len - 1] == '?' ? "" : "&", name,
						 url_escape(value, strlen(value), S3_UNRESERVED));
}

/* libcurl before 8.3 signs the query as it stands, so the parameters are in the order of names. */
static char *
page_path(const Bucket *bucket, const S3Cursor *cursor)
{
	StringInfoData path;

	initStringInfo(&path);
	appendStringInfoString(&path, bucket->is_in_host ? "/?" : "?");
	add_parameter(&path, "continuation-token", cursor->token);
	add_parameter(&path, "encoding-type", "url");
	add_parameter(&path, "list-type", "2");
	add_parameter(&path, "max-keys", psprintf("%d", cursor->most_keys));
	add_parameter(&path, "prefix", *cursor->prefix != '\0' ? cursor->prefix : NULL);
	add_parameter(&path, "start-after", cursor->start_after);
	return path.data;
}

/* Undo a form's encoding in place, and return the new length. */
static int
unescape(char *text)
{
	char *out = text;

	for (const char *c = text; *c != '\0'; c++)
	{
		if (*c == '%' && isxdigit((uint8) c[1]) && isxdigit((uint8) c[2]))
		{
			*out++ = (char) strtol((char[]){c[1], c[2], '\0'}, NULL, 16);
			c += 2;
		}
		else
			*out++ = *c == '+' ? ' ' : *c;
	}
	*out = '\0';
	return (int) (out - text);
}

/* -1 if the text, which may be NULL, is not a count. */
static int64
read_count(const char *text)
{
	size_t digits = text != NULL ? strspn(text, "0123456789") : 0;

	return digits > 0 && digits < 19 && text[digits] == '\0' ? strtoi64(text, NULL, 10) : -1;
}

/* Read a time such as 2026-03-25T09:30:00.000Z.  The text may be NULL. */
static bool
read_time(const char *text, TimestampTz *time)
{
	struct tm parts = {0};
	const char *rest = text != NULL ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;

	if (rest == NULL)
		return false;
	*time = time_t_to_timestamptz(timegm(&parts));
	if (*rest == '.')
	{
		int64 unit = USECS_PER_SEC;

		while (isdigit((uint8) * ++rest))
		{
			unit /= 10;
			*time += (*rest - '0') * unit;
		}
	}
	return strcmp(rest, "Z") == 0 || strcmp(rest, "+00:00") == 0;
}

/* NULL if the element lacks something. */
static S3Entry *
read_entry(const XmlElement *element, bool is_escaped)
{
	S3Entry *entry = palloc(sizeof(S3Entry));
	const char *etag = xml_child_text(element, "ETag");

	entry->key = xml_child_text(element, "Key");
	entry->size = read_count(xml_child_text(element, "Size"));
	entry->etag = etag != NULL ? s3_bare_etag(etag) : NULL;

	/* An empty object is never read, and some servers give a folder's marker no ETag. */
	if (entry->etag == NULL && entry->size == 0)
		entry->etag = pstrdup("empty");
	if (entry->key == NULL || entry->size < 0 || entry->etag == NULL ||
		!read_time(xml_child_text(element, "LastModified"), &entry->modified_at))
		return NULL;
	entry->key_length = is_escaped ? unescape(entry->key) : (int) strlen(entry->key);
	return entry;
}

/* Fill in the page, or return what is wrong with it. */
static const char *
read_page(const XmlElement *root, const S3Cursor *cursor, S3Page *page)
{
	const char *is_truncated = xml_child_text(root, "IsTruncated");
	const char *count = xml_child_text(root, "KeyCount");
	bool is_escaped = string_equal(xml_child_text(root, "EncodingType"), "url");

	*page = (S3Page){0};
	if (root == NULL || strcmp(root->name, "ListBucketResult") != 0 || is_truncated == NULL)
		return "The server's answer is not a whole listing.";
	foreach_ptr(XmlElement, element, root->children)
	{
		S3Entry *entry;

		if (strcmp(element->name, "Contents") != 0)
			continue;
		if ((entry = read_entry(element, is_escaped)) == NULL)
			return "The server's listing lacks an object's key, size, time or ETag.";
		if (strncmp(entry->key, cursor->prefix, strlen(cursor->prefix)) != 0)
			return "The server's listing has a key that was not asked for.";
		page->entries = lappend(page->entries, entry);
	}
	if (count != NULL && read_count(count) != list_length(page->entries))
		return "The server's listing does not have as many keys as it says.";
	if (pg_strcasecmp(is_truncated, "false") == 0)
		return NULL;
	page->next_token = xml_child_text(root, "NextContinuationToken");
	if (page->next_token == NULL || *page->next_token == '\0' ||
		string_equal(page->next_token, cursor->token))
		return "The server's listing is cut off, and does not say where it goes on.";
	return NULL;
}

/* The page is allocated in the current memory context, with much garbage. */
S3Page
s3_page_fetch(const Bucket *bucket, const S3Cursor *cursor)
{
	S3Request *request =
		s3_request_start(bucket, (S3Target){page_path(bucket, cursor),
											.most_bytes = (cursor->most_keys * MOST_BYTES_PER_KEY) +
														  MOST_BYTES_BESIDE_KEYS});

	for (;;)
	{
		const S3Answer *answer = s3_request_wait(request);
		const XmlElement *root = xml_read(answer->body, answer->length);
		const char *fault;
		S3Page page;

		/* A server that does not take the host for a bucket answers with its list of buckets. */
		if (answer->status != HTTP_OK ||
			(root != NULL && strcmp(root->name, "ListAllMyBucketsResult") == 0))
			s3_refuse_answer(bucket, NULL, answer);
		if ((fault = read_page(root, cursor, &page)) == NULL)
		{
			s3_request_free(request);
			return page;
		}
		s3_request_retry(request, fault);
	}
}
