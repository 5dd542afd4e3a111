/*
 * Where a volume's bucket is, and the keys that open it.
 */
#ifndef DLT_SOURCE_FILES_S3_BUCKET_H
#define DLT_SOURCE_FILES_S3_BUCKET_H

#include "foreign/foreign.h"

typedef struct Bucket
{
	const char *volume_name;
	char *url;		 /* with no slash at its end */
	char *prefix;	 /* of the volume's keys, in UTF-8: empty, or with a slash at its end */
	bool is_in_host; /* the bucket is named by the URL's host, and not by its path */
	const char *region;
	const char *ca_file; /* NULL for the system's authorities */

	/* All three are NULL if requests are not signed. */
	const char *access_key_id;
	const char *secret_access_key;
	const char *session_token;

	/* Below these starts of the last listing, there are no logs of tables but these folders. */
	List *searched_starts;
	List *log_folders;
} Bucket;

#define BUCKET_SCHEME "s3://"

extern void bucket_check_options(List *options);
extern void bucket_check_keys(List *options);
extern void *bucket_open(const ForeignServer *server, Oid role);

#endif
