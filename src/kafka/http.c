/*
 * One request to a schema registry or a token endpoint.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "mb/pg_wchar.h"

#include "kafka/http.h"
#include "util/compat.h"
#include "util/transfer.h"

#define MAX_RESPONSE_BYTES ((size_t) 8 * 1024 * 1024)

static size_t
take_bytes(char *bytes, size_t size, size_t count, void *arg)
{
	Response *response = arg;
	size_t length = size * count;

	if (length > MAX_RESPONSE_BYTES - response->length)
		return 0;
	memcpy(response->body + response->length, bytes, length);
	response->length += length;
	return length;
}

static void
set_options(CURL *transfer, const HttpRequest *request)
{
	curl_easy_setopt(transfer, CURLOPT_URL, request->url);
	transfer_set_defaults(transfer);
	curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, (long) request->timeout_ms);
	curl_easy_setopt(transfer, CURLOPT_USERPWD, request->login);
	curl_easy_setopt(transfer, CURLOPT_SSLCERT, request->certificate_file);
	curl_easy_setopt(transfer, CURLOPT_SSLKEY, request->key_file);
	if (request->authority_file != NULL)
	{
		struct stat status;
		bool is_folder = stat(request->authority_file, &status) == 0 && S_ISDIR(status.st_mode);

		curl_easy_setopt(transfer, is_folder ? CURLOPT_CAPATH : CURLOPT_CAINFO,
						 request->authority_file);
	}
	if (request->authority_text != NULL)
	{
		struct curl_blob blob = {unconstify(char *, request->authority_text),
								 strlen(request->authority_text), CURL_BLOB_COPY};

		curl_easy_setopt(transfer, CURLOPT_CAINFO_BLOB, &blob);
	}
	if (request->body != NULL)
		curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, request->body);
}

/* NULL if memory runs out. */
static struct curl_slist *
list_headers(const HttpRequest *request)
{
	struct curl_slist *headers = curl_slist_append(NULL, "User-Agent: dlt");

	foreach_ptr(char, header, request->headers)
	{
		if (headers != NULL && curl_slist_append(headers, header) == NULL)
		{
			curl_slist_free_all(headers);
			return NULL;
		}
	}
	return headers;
}

static CURLcode
perform(CURLM *transfers, int timeout_ms)
{
	const CURLMsg *report;
	int count;

	for (;;)
	{
		transfers_advance(transfers);
		if ((report = curl_multi_info_read(transfers, &count)) != NULL)
			return report->data.result;
		transfers_wait(transfers, timeout_ms);
	}
}

/* No redirect is followed. */
Response
http_request(const HttpRequest *request)
{
	Response *response = palloc0(sizeof(Response));
	char *buffer = palloc(MAX_RESPONSE_BYTES + 1);
	CURLM *transfers = curl_multi_init();
	CURL *transfer = curl_easy_init();
	struct curl_slist *headers = list_headers(request);

	response->body = buffer;
	PG_TRY();
	{
		CURLcode result = CURLE_OUT_OF_MEMORY;

		if (transfers != NULL && transfer != NULL && headers != NULL)
		{
			set_options(transfer, request);
			curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_bytes);
			curl_easy_setopt(transfer, CURLOPT_WRITEDATA, response);
			curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, headers);
			curl_multi_add_handle(transfers, transfer);
			result = perform(transfers, request->timeout_ms);
			curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &response->status);
		}
		response->failure = result == CURLE_OK ? NULL : curl_easy_strerror(result);
		response->may_pass = result != CURLE_PEER_FAILED_VERIFICATION &&
							 result != CURLE_SSL_CACERT_BADFILE && result != CURLE_URL_MALFORMAT &&
							 result != CURLE_WRITE_ERROR;
	}
	PG_FINALLY();
	{
		curl_multi_remove_handle(transfers, transfer);
		curl_easy_cleanup(transfer);
		curl_multi_cleanup(transfers);
		curl_slist_free_all(headers);
	}
	PG_END_TRY();
	response->body = pnstrdup(buffer, response->length);
	pfree(buffer);
	return *response;
}

/* Is what goes to this URL encrypted, or kept within this machine? */
bool
http_is_private(const char *url)
{
	CURLU *parsed;
	char *host = NULL;
	bool is_loopback;

	if (pg_strncasecmp(url, "https://", strlen("https://")) == 0)
		return true;
	parsed = curl_url();
	is_loopback = parsed != NULL && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
				  curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
				  host_is_loopback(host);
	curl_free(host);
	curl_url_cleanup(parsed);
	return is_loopback;
}

/* Is the text all printable ASCII, so that it can be the value of a header? */
bool
http_fits_header(const char *text)
{
	for (const char *c = text; *c != '\0'; c++)
	{
		if ((uint8) *c < ' ' || (uint8) *c > '~')
			return false;
	}
	return true;
}

/* Make text one part of a path, or the value of a parameter. */
char *
http_escape(const char *text)
{
	bool is_dots = strspn(text, ".") == strlen(text);
	const char *bytes = pg_server_to_any(text, (int) strlen(text), PG_UTF8);

	return url_escape(bytes, strlen(bytes), is_dots ? "" : "-._");
}
