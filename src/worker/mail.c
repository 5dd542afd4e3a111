/*
 * Sending mail, without ever waiting for it.
 *
 * The scheduler moves each message along between its other duties, so a relay that hangs takes no
 * worker and holds up nothing.  The relay's URL may hold a password, so no message quotes it.
 *
 * An address that the relay refuses does not keep a message from the others.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <signal.h>

#include "libpq/pqsignal.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "util/compat.h"
#include "util/names.h"
#include "util/settings.h"
#include "worker/mail.h"

/* Before 8.2.0 libcurl had only a misspelling. */
#if LIBCURL_VERSION_NUM < 0x080200
#define CURLOPT_MAIL_RCPT_ALLOWFAILS CURLOPT_MAIL_RCPT_ALLLOWFAILS
#endif

#define MAX_ADDRESS_BYTES 254
#define MAX_PENDING 100
#define FIRST_NEGATIVE_REPLY 300
#define TIMEOUT_SECONDS 60L

/* Of a subject in each encoded word, so that it stays within the 75 characters that one may have.
 */
#define WORD_BYTES 18

typedef struct Message
{
	int64 update_id;
	CURL *transfer;
	struct curl_slist *recipients;
	int recipient_count;
	StringInfoData text; /* its cursor is how much has been sent */

	int asked;							/* how many recipients have been put to the relay */
	bool awaits_reply;					/* about the last of those */
	int replies[FLEXIBLE_ARRAY_MEMBER]; /* the relay's code for each, or 0 */
} Message;

static CURLM *transfers = NULL;
static int pending = 0;

/* An address goes into a header and a command as it is, so only the plainest will do. */
static bool
is_plain_address(const char *address)
{
	const char *at = strchr(address, '@');
	bool is_plain = at != NULL && at != address && at[1] != '\0' && strchr(at + 1, '@') == NULL &&
					strlen(address) <= MAX_ADDRESS_BYTES;

	for (const char *c = address; is_plain && *c != '\0'; c++)
		is_plain = !IS_HIGHBIT_SET(*c) && (isalnum((uint8) *c) || strchr("@.-_+='", *c) != NULL);
	return is_plain;
}

void
mail_check_address(const char *address)
{
	if (!is_plain_address(address))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid e-mail address \"%s\"", address),
				errhint("Give a bare address, such as team@example.com."));
}

static char *
to_utf8(const char *text)
{
	return pg_server_to_any(text, (int) strlen(text), PG_UTF8);
}

/* A name can hold anything, so unless it is plain the subject is encoded, as RFC 2047 has it. */
static void
append_subject(StringInfo out, const char *subject)
{
	int length = (int) strlen(subject);
	bool is_plain = length < 900 && strstr(subject, "=?") == NULL;

	for (int i = 0; i < length; i++)
		is_plain &= subject[i] >= ' ' && subject[i] <= '~';
	if (is_plain)
	{
		appendStringInfo(out, "Subject: %s\r\n", subject);
		return;
	}
	appendStringInfoString(out, "Subject:");
	for (int done = 0; done < length;)
	{
		int end = done + pg_encoding_mbcliplen(PG_UTF8, subject + done, length - done, WORD_BYTES);

		appendStringInfo(out, "%s =?UTF-8?Q?", done > 0 ? "\r\n" : "");
		for (; done < end; done++)
			appendStringInfo(out, "=%02X", (uint8) subject[done]);
		appendStringInfoString(out, "?=");
	}
	appendStringInfoString(out, "\r\n");
}

static void
compose(StringInfo out, int64 update_id, List *addresses, const char *subject, const char *body)
{
	pg_time_t now = (pg_time_t) time(NULL);
	char date[64];

	(void) pg_strftime(date, sizeof(date), "%a, %d %b %Y %H:%M:%S +0000", pg_gmtime(&now));
	appendStringInfo(out, "Date: %s\r\nFrom: %s\r\nTo: %s\r\n", date, dlt_mail_from,
					 strings_join(addresses, ",\r\n "));
	appendStringInfo(out, "Message-ID: <dlt." INT64_FORMAT "." INT64_FORMAT ".%d%s>\r\n", update_id,
					 GetCurrentTimestamp(), MyProcPid, strchr(dlt_mail_from, '@'));
	append_subject(out, to_utf8(subject));
	appendStringInfoString(out, "MIME-Version: 1.0\r\nContent-Type: text/plain; charset=UTF-8\r\n"
								"Content-Transfer-Encoding: 8bit\r\n\r\n");
	for (const char *c = to_utf8(body); *c != '\0'; c++)
	{
		if (*c == '\n')
			appendStringInfoString(out, "\r\n");
		else
			appendStringInfoChar(out, (uint8) *c < ' ' ? ' ' : *c);
	}
}

static size_t
give_text(char *buffer, size_t size, size_t count, void *arg)
{
	StringInfo text = arg;
	size_t length = Min(size * count, (size_t) (text->len - text->cursor));

	memcpy(buffer, text->data + text->cursor, length);
	text->cursor += (int) length;
	return length;
}

/* libcurl does not say which recipients were refused, except in its trace of the dialogue. */
static int
note_reply(CURL *transfer, curl_infotype type, char *line, size_t length, void *arg)
{
	Message *message = arg;

	if (type == CURLINFO_HEADER_OUT)
	{
		message->awaits_reply =
			length > 4 && memcmp(line, "RCPT", 4) == 0 && message->asked < message->recipient_count;
		message->asked += message->awaits_reply;
	}
	else if (type == CURLINFO_HEADER_IN && message->awaits_reply && length > 3)
	{
		const char code[] = {line[0], line[1], line[2], '\0'};

		message->replies[message->asked - 1] = (int) strtol(code, NULL, 10);
		message->awaits_reply = false;
	}
	return 0;
}

static void
set_options(Message *message)
{
	CURL *transfer = message->transfer;

	curl_easy_setopt(transfer, CURLOPT_URL, dlt_smtp_url);
	curl_easy_setopt(transfer, CURLOPT_PROXY, "");
	curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(transfer, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);

	/* A password is never sent in the clear. */
	curl_easy_setopt(transfer, CURLOPT_USE_SSL,
					 (long) (strchr(dlt_smtp_url, '@') ? CURLUSESSL_ALL : CURLUSESSL_NONE));
	curl_easy_setopt(transfer, CURLOPT_MAIL_FROM, dlt_mail_from);
	curl_easy_setopt(transfer, CURLOPT_MAIL_RCPT, message->recipients);
	curl_easy_setopt(transfer, CURLOPT_MAIL_RCPT_ALLOWFAILS, 1L);
	curl_easy_setopt(transfer, CURLOPT_DEBUGFUNCTION, note_reply);
	curl_easy_setopt(transfer, CURLOPT_DEBUGDATA, message);
	curl_easy_setopt(transfer, CURLOPT_VERBOSE, 1L);
	curl_easy_setopt(transfer, CURLOPT_UPLOAD, 1L);
	curl_easy_setopt(transfer, CURLOPT_READFUNCTION, give_text);
	curl_easy_setopt(transfer, CURLOPT_READDATA, &message->text);
	curl_easy_setopt(transfer, CURLOPT_PRIVATE, message);
}

/* Start to send a message about an update.  Returns why that cannot be done, or NULL. */
char *
mail_send(int64 update_id, List *addresses, const char *subject, const char *body)
{
	StringInfoData text;
	Message *message;

	if (pg_strncasecmp(dlt_smtp_url, "smtp://", 7) != 0 &&
		pg_strncasecmp(dlt_smtp_url, "smtps://", 8) != 0)
		return "dlt.smtp_url is not set to an smtp:// or smtps:// URL";
	if (!is_plain_address(dlt_mail_from))
		return "dlt.mail_from is not a bare address";
	if (pending == MAX_PENDING)
		return "too many messages are waiting for the relay";
	if (transfers == NULL && (transfers = curl_multi_init()) == NULL)
		return "out of memory";
	initStringInfo(&text);
	compose(&text, update_id, addresses, subject, body);

	message = MemoryContextAllocZero(TopMemoryContext, offsetof(Message, replies) +
														   (sizeof(int) * list_length(addresses)));
	message->recipient_count = list_length(addresses);
	message->update_id = update_id;
	message->text = text;
	message->text.data = MemoryContextStrdup(TopMemoryContext, text.data);
	if ((message->transfer = curl_easy_init()) == NULL)
		return "out of memory";
	foreach_ptr(char, address, addresses)
		message->recipients = curl_slist_append(message->recipients, address);
	set_options(message);
	curl_multi_add_handle(transfers, message->transfer);
	pending++;
	return NULL;
}

bool
mail_is_pending(void)
{
	return pending > 0;
}

static void
finish(Message *message)
{
	curl_multi_remove_handle(transfers, message->transfer);
	curl_easy_cleanup(message->transfer);
	curl_slist_free_all(message->recipients);
	pfree(message->text.data);
	pfree(message);
	pending--;
}

/* Why a message that has ended did not reach all its recipients, or NULL if it did. */
static char *
describe_failure(const Message *message, CURLcode result)
{
	const struct curl_slist *recipient = message->recipients;
	List *refused = NIL;
	char *refusal;

	for (int i = 0; i < message->asked; i++, recipient = recipient->next)
	{
		if (message->replies[i] >= FIRST_NEGATIVE_REPLY)
			refused = lappend(refused, psprintf("%s (%d)", recipient->data, message->replies[i]));
	}
	if (refused == NIL)
		return result == CURLE_OK ? NULL : pstrdup(curl_easy_strerror(result));
	refusal = psprintf("the relay refused %s", strings_join(refused, ", "));
	if (list_length(refused) == message->recipient_count)
		return refusal;
	if (result == CURLE_OK)
		return psprintf("%s, and took it for the others", refusal);
	return psprintf("%s, and then: %s", refusal, curl_easy_strerror(result));
}

/* Do what can be done at once.  If a message has failed for anyone, return why, and set its update.
 */
char *
mail_advance(int64 *update_id)
{
	const CURLMsg *report;
	sigset_t mask;
	int count;

	if (pending == 0)
		return NULL;

	/* The resolver's thread inherits this mask, and so never runs the server's handlers. */
	sigprocmask(SIG_SETMASK, &BlockSig, &mask);
	curl_multi_perform(transfers, &count);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	while ((report = curl_multi_info_read(transfers, &count)) != NULL)
	{
		char *message;
		char *failure;

		curl_easy_getinfo(report->easy_handle, CURLINFO_PRIVATE, &message);
		*update_id = ((Message *) message)->update_id;
		failure = describe_failure((Message *) message, report->data.result);
		finish((Message *) message);
		if (failure != NULL)
			return failure;
	}
	return NULL;
}
