/*
 * Requests to buckets, which run side by side and are tried again when they fail.
 */
#ifndef DLT_SOURCE_FILES_S3_REQUEST_H
#define DLT_SOURCE_FILES_S3_REQUEST_H

#include "source/files/s3_answer.h"

/* What to GET. */
typedef struct S3Target
{
	const char *path;  /* what follows the bucket's URL, escaped */
	const char *etag;  /* the version that the object must have, or NULL */
	const char *range; /* such as "0-99", or NULL */
	int most_bytes;	   /* of the body */
} S3Target;

typedef struct S3Request S3Request;

extern S3Request *s3_request_start(const Bucket *bucket, S3Target target);
extern const S3Answer *s3_request_wait(S3Request *request);
extern void s3_request_retry(S3Request *request, const char *fault);
extern void s3_request_free(S3Request *request);
extern void s3_requests_advance(void);

#endif
