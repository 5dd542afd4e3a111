/*
 * A bucket's answers, and what its failures and refusals mean.
 */
#ifndef DLT_SOURCE_FILES_S3_ANSWER_H
#define DLT_SOURCE_FILES_S3_ANSWER_H

#include <curl/curl.h>

#include "source/files/s3_bucket.h"

#define S3_HEADER_BYTES 200

enum
{
	HTTP_OK = 200,
	HTTP_PARTIAL_CONTENT = 206,
	HTTP_MULTIPLE_CHOICES = 300,
	HTTP_BAD_REQUEST = 400,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_REQUEST_TIMEOUT = 408,
	HTTP_PRECONDITION_FAILED = 412,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_SERVER_ERROR = 500,
	HTTP_NOT_IMPLEMENTED = 501
};

typedef struct S3Answer
{
	long status;
	char *body;
	int length;
	bool is_too_long; /* the body was cut off, for want of room */

	/* Headers, each empty if there was none. */
	char etag[S3_HEADER_BYTES];
	char range[S3_HEADER_BYTES];
	char region[S3_HEADER_BYTES];
} S3Answer;

extern char *s3_bare_etag(const char *etag);
extern const char *s3_error_code(const S3Answer *answer);
extern const char *s3_find_passing_fault(const char *volume_name, CURLcode result,
										 const S3Answer *answer);
extern void s3_refuse_transfer(const char *volume_name, CURLcode result);
extern void s3_refuse_answer(const Bucket *bucket, const char *file, const S3Answer *answer);

#endif
