/*
 * What the users of libcurl share: transfers that are safe in a backend, and can be cancelled.
 */
#include "postgres.h"

#include <arpa/inet.h>

#include "lib/stringinfo.h"
#include "libpq/pqsignal.h"
#include "miscadmin.h"
#include "utils/wait_event.h"

#include "util/transfer.h"

/* A signal ends a wait at once, unless it comes just before the wait begins. */
#define LONGEST_WAIT_MS 100

/* Take no proxy from the environment, and leave the server's signals alone. */
void
transfer_set_defaults(CURL *transfer)
{
	curl_easy_setopt(transfer, CURLOPT_PROXY, "");
	curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);

	/* Otherwise ending a transfer waits for the resolver's thread, which cannot be interrupted. */
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	curl_easy_setopt(transfer, CURLOPT_QUICK_EXIT, 1L);
#endif
}

/* Do what can be done without waiting. */
void
transfers_advance(CURLM *transfers)
{
	sigset_t mask;
	int running;

	/* The resolver's thread inherits this mask, and so never runs the server's handlers. */
	sigprocmask(SIG_SETMASK, &BlockSig, &mask);
	curl_multi_perform(transfers, &running);
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* Wait until there is more to do, or for at most so long, and then check for interrupts. */
void
transfers_wait(CURLM *transfers, long milliseconds)
{
	pgstat_report_wait_start(PG_WAIT_EXTENSION);
	curl_multi_poll(transfers, NULL, 0, (int) Min(milliseconds, LONGEST_WAIT_MS), NULL);
	pgstat_report_wait_end();
	CHECK_FOR_INTERRUPTS();
}

/*
 * Is the host this machine?  No name but localhost counts, since any other may come to mean another
 * one.
 */
bool
host_is_loopback(const char *host)
{
	struct in_addr address;

	return pg_strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
		   (inet_pton(AF_INET, host, &address) == 1 &&
			ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

/* Percent-encode all bytes but ASCII's letters and digits, and the characters that are kept. */
char *
url_escape(const char *bytes, size_t length, const char *kept)
{
	StringInfoData escaped;

	initStringInfo(&escaped);
	for (const char *c = bytes; c < bytes + length; c++)
	{
		if (*c != '\0' && !IS_HIGHBIT_SET(*c) && (isalnum((uint8) *c) || strchr(kept, *c) != NULL))
			appendStringInfoChar(&escaped, *c);
		else
			appendStringInfo(&escaped, "%%%02X", (uint8) *c);
	}
	return escaped.data;
}
