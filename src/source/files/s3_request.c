/*
 * Requests to buckets, which run side by side and are tried again when they fail.
 *
 * A process has one pool of connections, which it keeps from one refresh to the next.  Each request
 * is signed by itself, so a connection carries no rights.  Transfers make progress only during a
 * call to this file.  A request belongs to a memory context, and is abandoned when that is reset.
 *
 * A failure that may pass is retried with exponential backoff and jitter.  Only waiting for a
 * request raises an error, once it has failed for dlt.bucket_timeout.  No redirect is followed.
 * libcurl's callbacks neither allocate nor raise errors.
 */
#include "postgres.h"

#include <fcntl.h>

#include "common/pg_prng.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "source/files/s3_request.h"
#include "util/settings.h"
#include "util/transfer.h"

#define MAX_RUNNING 16

/* The pool's own descriptors, and those of the request that is awaited, which need not queue. */
#define OTHER_DESCRIPTORS 4

#define FIRST_BACKOFF_MS 50
#define LONGEST_BACKOFF_MS 2000

/* There is always room for the description of an error. */
#define LEAST_ROOM 8000

/* The SHA-256 of an empty body. */
#define NO_PAYLOAD "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

typedef enum RequestState
{
	REQUEST_QUEUED,
	REQUEST_RUNNING,
	REQUEST_ENDED
} RequestState;

struct S3Request
{
	MemoryContext context;
	MemoryContextCallback cleanup;
	const char *volume_name;
	CURL *transfer;
	CURLU *url;
	struct curl_slist *headers;

	RequestState state;
	dlist_node node; /* in "unfinished", until it has ended */
	TimestampTz not_before;
	TimestampTz heard_at; /* when it was sent, or bytes last came */
	TimestampTz awaited_at;
	TimestampTz failing_since; /* 0 until it fails while it is awaited */
	int backoff_ms;

	CURLcode result;
	int room; /* for the body */
	S3Answer answer;
};

static CURLM *transfers;
static dlist_head unfinished = DLIST_STATIC_INIT(unfinished);
static int running_count;

static size_t
take_body(char *bytes, size_t size, size_t count, void *arg)
{
	S3Request *request = arg;
	S3Answer *answer = &request->answer;
	size_t length = size * count;

	answer->is_too_long = length > (size_t) (request->room - answer->length);
	if (answer->is_too_long)
		return 0;
	memcpy(answer->body + answer->length, bytes, length);
	answer->length += (int) length;
	request->heard_at = GetCurrentTimestamp();
	return length;
}

/* If the line is the header of that name, keep as much of its value as fits. */
static void
keep_header(const char *line, size_t length, const char *name, char *value)
{
	size_t start = strlen(name);

	if (length < start || pg_strncasecmp(line, name, start) != 0)
		return;
	while (start < length && line[start] == ' ')
		start++;
	while (length > start && isspace((uint8) line[length - 1]))
		length--;
	length = Min(length - start, S3_HEADER_BYTES - 1);
	memcpy(value, line + start, length);
	value[length] = '\0';
}

static size_t
take_header(char *line, size_t size, size_t count, void *arg)
{
	S3Request *request = arg;
	size_t length = size * count;

	keep_header(line, length, "etag:", request->answer.etag);
	keep_header(line, length, "content-range:", request->answer.range);
	keep_header(line, length, "x-amz-bucket-region:", request->answer.region);
	request->heard_at = GetCurrentTimestamp();
	return length;
}

/* Keep the pool's sockets from the programs that the server starts. */
static int
close_on_exec(void *arg, curl_socket_t socket, curlsocktype purpose)
{
	return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static void
require_memory(bool has_memory)
{
	if (!has_memory)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
}

static void
create_pool(void)
{
	transfers = curl_multi_init();
	require_memory(transfers != NULL);
	curl_multi_setopt(transfers, CURLMOPT_MAXCONNECTS, (long) MAX_RUNNING);
	for (int i = 0; i < MAX_RUNNING + OTHER_DESCRIPTORS; i++)
		ReserveExternalFD();
}

static void
end_request(S3Request *request, CURLcode result)
{
	if (request->state == REQUEST_RUNNING)
	{
		curl_multi_remove_handle(transfers, request->transfer);
		running_count--;
	}
	if (request->state != REQUEST_ENDED)
		dlist_delete(&request->node);
	request->state = REQUEST_ENDED;
	request->result = result;
}

static void
release_request(void *arg)
{
	S3Request *request = arg;

	end_request(request, CURLE_ABORTED_BY_CALLBACK);
	curl_easy_cleanup(request->transfer);
	curl_url_cleanup(request->url);
	curl_slist_free_all(request->headers);
}

static void
queue_request(S3Request *request, TimestampTz not_before)
{
	Assert(request->state == REQUEST_ENDED);
	request->answer = (S3Answer){.body = request->answer.body};
	request->not_before = not_before;
	request->state = REQUEST_QUEUED;
	dlist_push_tail(&unfinished, &request->node);
}

static void
send_request(S3Request *request)
{
	require_memory(curl_multi_add_handle(transfers, request->transfer) == CURLM_OK);
	request->state = REQUEST_RUNNING;
	request->heard_at = GetCurrentTimestamp();
	running_count++;
}

/* Send the requests that are due, the awaited one among them if any, and collect the answers. */
static void
advance(const S3Request *awaited)
{
	TimestampTz now = GetCurrentTimestamp();
	const CURLMsg *report;
	dlist_iter each;
	int count;

	dlist_foreach(each, &unfinished)
	{
		S3Request *request = dlist_container(S3Request, node, each.cur);

		if (request->state == REQUEST_QUEUED && request->not_before <= now &&
			(running_count < MAX_RUNNING || request == awaited))
			send_request(request);
	}
	transfers_advance(transfers);
	while ((report = curl_multi_info_read(transfers, &count)) != NULL)
	{
		S3Request *request;

		curl_easy_getinfo(report->easy_handle, CURLINFO_PRIVATE, (char **) &request);
		curl_easy_getinfo(report->easy_handle, CURLINFO_RESPONSE_CODE, &request->answer.status);
		end_request(request, request->answer.is_too_long ? CURLE_OK : report->data.result);
	}
}

/* Let the requests that nobody awaits yet go on.  This does not wait. */
void
s3_requests_advance(void)
{
	if (!dlist_is_empty(&unfinished))
		advance(NULL);
}

static void
add_header(S3Request *request, const char *header)
{
	struct curl_slist *headers = curl_slist_append(request->headers, header);

	require_memory(headers != NULL);
	request->headers = headers;
}

/* libcurl signs the request anew, with the time, whenever it is sent. */
static void
set_keys(S3Request *request, const Bucket *bucket)
{
	CURL *transfer = request->transfer;

	curl_easy_setopt(transfer, CURLOPT_AWS_SIGV4, psprintf("aws:amz:%s:s3", bucket->region));
	curl_easy_setopt(transfer, CURLOPT_USERNAME, bucket->access_key_id);
	curl_easy_setopt(transfer, CURLOPT_PASSWORD, bucket->secret_access_key);
	add_header(request, "x-amz-content-sha256: " NO_PAYLOAD);
	if (bucket->session_token != NULL)
		add_header(request, psprintf("x-amz-security-token: %s", bucket->session_token));
}

static void
set_options(S3Request *request, const Bucket *bucket, S3Target target)
{
	CURL *transfer = request->transfer;

	/* A key may have "." or ".." between its slashes, which must not be resolved. */
	if (curl_url_set(request->url, CURLUPART_URL, psprintf("%s%s", bucket->url, target.path),
					 CURLU_PATH_AS_IS) != CURLUE_OK)
		s3_refuse_transfer(bucket->volume_name, CURLE_URL_MALFORMAT);
	transfer_set_defaults(transfer);
	curl_easy_setopt(transfer, CURLOPT_CURLU, request->url);
	curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(transfer, CURLOPT_RANGE, target.range);
	curl_easy_setopt(transfer, CURLOPT_PRIVATE, request);
	curl_easy_setopt(transfer, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
	curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(transfer, CURLOPT_WRITEDATA, request);
	curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(transfer, CURLOPT_HEADERDATA, request);
	if (bucket->ca_file != NULL)
	{
		curl_easy_setopt(transfer, CURLOPT_CAINFO, bucket->ca_file);
		curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
	}
	if (bucket->access_key_id != NULL)
		set_keys(request, bucket);
	if (target.etag != NULL)
		add_header(request, psprintf("If-Match: \"%s\"", target.etag));
	curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, request->headers);
}

/* Queue a GET, which lasts until it is freed or the current memory context is reset. */
S3Request *
s3_request_start(const Bucket *bucket, S3Target target)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt request", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	S3Request *request = palloc(sizeof(S3Request));

	if (transfers == NULL)
		create_pool();
	*request = (S3Request){.context = context,
						   .cleanup = {release_request, request},
						   .volume_name = pstrdup(bucket->volume_name),
						   .state = REQUEST_ENDED,
						   .backoff_ms = FIRST_BACKOFF_MS,
						   .room = Max(target.most_bytes, LEAST_ROOM)};
	MemoryContextRegisterResetCallback(context, &request->cleanup);
	request->answer.body = palloc(request->room);
	request->transfer = curl_easy_init();
	request->url = curl_url();
	require_memory(request->transfer != NULL && request->url != NULL);
	set_options(request, bucket, target);
	queue_request(request, 0);
	MemoryContextSwitchTo(previous);
	return request;
}

/*
 * Queue a request again, since its answer is of no use.  If it has failed for too long, raise an
 * error instead, with the fault as its detail.
 */
void
s3_request_retry(S3Request *request, const char *fault)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 delay = (int64) pg_prng_uint64_range(&pg_global_prng_state, request->backoff_ms / 2,
											   request->backoff_ms);
	curl_off_t seconds_asked = 0;
	long left;

	if (request->failing_since == 0)
		request->failing_since = Max(request->heard_at, request->awaited_at);
	left = TimestampDifferenceMilliseconds(
		now, TimestampTzPlusMilliseconds(request->failing_since, dlt_bucket_timeout));
	if (left == 0)
		ereport(
			ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("could not reach volume \"%s\"", request->volume_name), errdetail("%s", fault),
			errhint(
				"Check its option endpoint, or try again later.  dlt.bucket_timeout sets how long a request is retried."));
	curl_easy_getinfo(request->transfer, CURLINFO_RETRY_AFTER, &seconds_asked);
	delay = Max(delay, Min(seconds_asked, INT_MAX) * 1000);

	/* If one connection has died unnoticed, the others in the pool may have too. */
	curl_easy_setopt(request->transfer, CURLOPT_FRESH_CONNECT,
					 (long) (request->result != CURLE_OK));
	request->backoff_ms = Min(request->backoff_ms * 2, LONGEST_BACKOFF_MS);
	queue_request(request, TimestampTzPlusMilliseconds(now, Min(delay, left)));
}

/* Wait for one attempt to end.  It is cut off after half the timeout in silence, to allow another.
 */
static void
wait_for_end(S3Request *request)
{
	request->awaited_at = GetCurrentTimestamp();
	while (request->state != REQUEST_ENDED)
	{
		TimestampTz until;
		long milliseconds;

		advance(request);
		if (request->state == REQUEST_ENDED)
			break;
		until = request->state == REQUEST_QUEUED ?
					request->not_before :
					TimestampTzPlusMilliseconds(request->heard_at, dlt_bucket_timeout / 2);
		milliseconds = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until);
		if (milliseconds == 0 && request->state == REQUEST_RUNNING)
			end_request(request, CURLE_OPERATION_TIMEDOUT);
		else
			transfers_wait(transfers, milliseconds);
	}
}

/*
 * Wait for an answer that trying again would not change.  It may be a refusal.  It lasts until the
 * request is retried or freed.
 */
const S3Answer *
s3_request_wait(S3Request *request)
{
	for (;;)
	{
		const char *fault;

		CHECK_FOR_INTERRUPTS();
		wait_for_end(request);
		fault = s3_find_passing_fault(request->volume_name, request->result, &request->answer);
		if (fault == NULL)
			return &request->answer;
		s3_request_retry(request, fault);
	}
}

void
s3_request_free(S3Request *request)
{
	MemoryContextDelete(request->context);
}
