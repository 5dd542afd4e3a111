/*
 * What the users of libcurl share.
 */
#ifndef DLT_TRANSFER_H
#define DLT_TRANSFER_H

#include <curl/curl.h>

extern void transfer_set_defaults(CURL *transfer);
extern void transfers_advance(CURLM *transfers);
extern void transfers_wait(CURLM *transfers, long milliseconds);

extern bool host_is_loopback(const char *host);
extern char *url_escape(const char *bytes, size_t length, const char *kept);

#endif
