/*
 * One request to a schema registry.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "kafka/http.h"
#include "kafka/server.h"
#include "util/settings.h"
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
set_options(CURL *transfer, List *options, const char *path)
{
	const char *url = kafka_option(options, "url");
	const char *authority = kafka_option(options, "ssl.ca.location");
	int length = (int) strlen(url);

	length -= url[length - 1] == '/';
	curl_easy_setopt(transfer, CURLOPT_URL, psprintf("%.*s%s", length, url, path));
	transfer_set_defaults(transfer);
	curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, (long) dlt_kafka_timeout);
	curl_easy_setopt(transfer, CURLOPT_USERPWD, kafka_option(options, "basic.auth.user.info"));
	curl_easy_setopt(transfer, CURLOPT_SSLCERT, kafka_option(options, "ssl.certificate.location"));
	curl_easy_setopt(transfer, CURLOPT_SSLKEY, kafka_option(options, "ssl.key.location"));
	if (authority != NULL)
		curl_easy_setopt(transfer, CURLOPT_CAINFO, authority);
}

static CURLcode
perform(CURLM *transfers)
{
	const CURLMsg *report;
	int count;

	for (;;)
	{
		transfers_advance(transfers);
		if ((report = curl_multi_info_read(transfers, &count)) != NULL)
			return report->data.result;
		transfers_wait(transfers, dlt_kafka_timeout);
	}
}

/* A GET, or with a body a POST.  The options are a KafkaServer's registry_options. */
Response
http_request(List *options, const char *path, const char *body)
{
	Response *response = palloc0(sizeof(Response));
	char *buffer = palloc(MAX_RESPONSE_BYTES + 1);
	CURLM *transfers = curl_multi_init();
	CURL *transfer = curl_easy_init();
	struct curl_slist *headers =
		curl_slist_append(NULL, "Content-Type: application/vnd.schemaregistry.v1+json");

	response->body = buffer;
	PG_TRY();
	{
		CURLcode result = CURLE_OUT_OF_MEMORY;

		if (transfers != NULL && transfer != NULL && headers != NULL)
		{
			set_options(transfer, options, path);
			curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_bytes);
			curl_easy_setopt(transfer, CURLOPT_WRITEDATA, response);
			curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, body ? headers : NULL);
			if (body != NULL)
				curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, body);
			curl_multi_add_handle(transfers, transfer);
			result = perform(transfers);
			curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &response->status);
		}
		response->failure = result == CURLE_OK ? NULL : curl_easy_strerror(result);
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

/* Make text one part of a path, or the value of a parameter. */
char *
http_escape(const char *text)
{
	bool is_dots = strspn(text, ".") == strlen(text);
	const char *bytes = pg_server_to_any(text, (int) strlen(text), PG_UTF8);

	return url_escape(bytes, strlen(bytes), is_dots ? "" : "-._");
}
