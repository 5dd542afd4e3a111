/*
 * One request to a schema registry, with its login.
 */
#ifndef DLT_KAFKA_REGISTRY_HTTP_H
#define DLT_KAFKA_REGISTRY_HTTP_H

#include "kafka/http.h"

extern Response registry_request(const char *server_name, List *options, const char *path,
								 const char *body);

#endif
