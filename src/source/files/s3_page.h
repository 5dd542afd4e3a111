/*
 * One page of a bucket's listing.
 */
#ifndef DLT_SOURCE_FILES_S3_PAGE_H
#define DLT_SOURCE_FILES_S3_PAGE_H

#include "datatype/timestamp.h"

#include "source/files/s3_bucket.h"

/* The bytes that SigV4 leaves as they are, besides letters and digits. */
#define S3_UNRESERVED "-._~"

typedef struct S3Entry
{
	char *key; /* whole, and in UTF-8, but it may have zero bytes in it */
	int key_length;
	int64 size;
	TimestampTz modified_at;
	char *etag;
} S3Entry;

/* Which page.  At most one of token and start_after is set. */
typedef struct S3Cursor
{
	const char *prefix;
	int most_keys;
	char *token;
	char *start_after;
} S3Cursor;

typedef struct S3Page
{
	List *entries;
	char *next_token; /* NULL on the last page */
} S3Page;

extern S3Page s3_page_fetch(const Bucket *bucket, const S3Cursor *cursor);

#endif
