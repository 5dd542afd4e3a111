/*
 * One request to a schema registry or a token endpoint.
 */
#ifndef DLT_KAFKA_HTTP_H
#define DLT_KAFKA_HTTP_H

#include "nodes/pg_list.h"

/* Any pointer but the URL may be NULL. */
typedef struct HttpRequest
{
	const char *url;
	const char *body;			/* for a POST; of a form, unless a header says otherwise */
	List *headers;				/* of lines */
	const char *login;			/* "user:password" */
	const char *authority_file; /* or a folder */
	const char *authority_text;
	const char *certificate_file;
	const char *key_file;
	int timeout_ms;
} HttpRequest;

typedef struct Response
{
	const char *failure; /* why there is none, or NULL */
	bool may_pass;		 /* the failure may be an outage, rather than a wrong option */
	long status;
	char *body;
	size_t length;
} Response;

extern Response http_request(const HttpRequest *request);
extern bool http_is_private(const char *url);
extern bool http_fits_header(const char *text);
extern char *http_escape(const char *text);

#endif
