/*
 * One request to a schema registry.
 */
#ifndef DLT_KAFKA_HTTP_H
#define DLT_KAFKA_HTTP_H

#include "nodes/pg_list.h"

typedef struct Response
{
	const char *failure; /* why there is none, or NULL */
	long status;
	char *body;
	size_t length;
} Response;

extern Response http_request(List *options, const char *path, const char *body);
extern bool http_is_private(const char *url);
extern char *http_escape(const char *text);

#endif
