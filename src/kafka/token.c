/*
 * Access tokens from an OAuth 2.0 or OpenID Connect server, by the grant client_credentials (RFC
 * 6749, section 4.4).
 *
 * librdkafka can fetch tokens itself, but not in every build, and then in a thread that neither a
 * cancel nor the closing of the client interrupts.  So we do it, with the same request.
 *
 * A process keeps each token for all its connections, and renews it well before it expires.  Until
 * then, trouble with the token server fails nothing.  An answer may hold a token or repeat the
 * secret, so no error quotes from it.  Nothing here needs a transaction.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "format/document/translate.h"
#include "format/value/json.h"
#include "kafka/http.h"
#include "kafka/server.h"
#include "kafka/token.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/settings.h"
#include "util/transfer.h"

/* The share of a token's life after which it is renewed. */
#define RENEWAL_SHARE 0.75

/* A token's life is taken to be within these bounds, and the usual if nothing states it. */
#define SHORTEST_LIFE_SECONDS 1
#define USUAL_LIFE_SECONDS 300
#define LONGEST_LIFE_SECONDS SECS_PER_DAY

/* While a token is still good, an attempt to renew it takes at most this long. */
#define RENEWAL_TIMEOUT_MS 5000

#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 4000

#define MAX_KEPT 100
#define MAX_TOKEN_BYTES 65536

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

typedef struct KeptToken
{
	Token token;
	char *key; /* all that the request is made from */
} KeptToken;

/* The outcome of one request. */
typedef struct Attempt
{
	Token token;
	const char *failure; /* a sentence without its stop, or NULL */
	bool is_refused;	 /* the server will not give these credentials a token */
	bool is_transient;
} Attempt;

static List *kept_tokens = NIL;

static char *
make_key(List *options)
{
	static const char *const names[] = {OAUTH_ENDPOINT, OAUTH_CLIENT_ID, OAUTH_SECRET,
										OAUTH_SCOPE,	OAUTH_CA_FILE,	 OAUTH_CA_TEXT};
	StringInfoData key;

	initStringInfo(&key);
	for (size_t i = 0; i < lengthof(names); i++)
	{
		const char *value = kafka_option(options, names[i]);

		if (value != NULL)
			appendStringInfo(&key, "%zu %zu %s", i, strlen(value), value);
	}
	return key.data;
}

static KeptToken *
find_kept(List *options)
{
	const char *key = make_key(options);

	foreach_ptr(KeptToken, kept, kept_tokens)
	{
		if (strcmp(kept->key, key) == 0)
			return kept;
	}
	return NULL;
}

static void
drop_kept(KeptToken *kept)
{
	kept_tokens = list_delete_ptr(kept_tokens, kept);
	pfree(kept->token.value);
	pfree(kept->key);
	pfree(kept);
}

/* Call when the token has been refused, so that the next login gets a new one. */
void
token_forget(List *options)
{
	KeptToken *kept = find_kept(options);

	if (kept != NULL)
		drop_kept(kept);
}

static void
keep(List *options, Token token)
{
	const char *key = make_key(options);
	MemoryContext previous;
	KeptToken *kept;

	token_forget(options);
	if (list_length(kept_tokens) == MAX_KEPT)
		drop_kept(linitial(kept_tokens));
	previous = MemoryContextSwitchTo(TopMemoryContext);
	kept = palloc(sizeof(KeptToken));
	*kept = (KeptToken){token, pstrdup(key)};
	kept->token.value = pstrdup(token.value);
	kept_tokens = lappend(kept_tokens, kept);
	MemoryContextSwitchTo(previous);
}

/* A member of a JSON object, or a null.  Only ASCII matters to us, so the rest is masked. */
static Field
find_member(const char *json, int length, const char *name)
{
	char *text = pnstrdup(json, length);
	Field object;
	Field member = {FIELD_NULL};

	for (char *c = text; *c != '\0'; c++)
	{
		if (IS_HIGHBIT_SET(*c))
			*c = '\x7f';
	}
	if (json_read(text, (int) strlen(text), &object, NULL))
		(void) json_pick(&object, &name, 1, &member);
	return member;
}

/* Some servers put a number in a string.  0 if it is neither. */
static double
read_number(const Field *field)
{
	if (field->kind != FIELD_NUMBER && field->kind != FIELD_STRING)
		return 0;
	return strtod(pnstrdup(field->value, field->length), NULL);
}

/* How many seconds a JWT had left by its claim "exp"; not above 0 if it is no such token. */
static double
life_by_claim(const char *token, TimestampTz at)
{
	const char *start = strchr(token, '.');
	StringInfoData encoded;
	Slice claims;
	Field expiry;

	if (start == NULL)
		return 0;

	/* The claims are in base64url, without padding. */
	initStringInfo(&encoded);
	for (const char *c = start + 1; *c != '\0' && *c != '.'; c++)
	{
		if (*c == '-' || *c == '_')
			appendStringInfoChar(&encoded, *c == '-' ? '+' : '/');
		else
			appendStringInfoChar(&encoded, *c);
	}
	while (encoded.len % 4 != 0)
		appendStringInfoChar(&encoded, '=');
	if (!translate_base64(&(Field){FIELD_STRING, .value = encoded.data, .length = encoded.len},
						  &claims))
		return 0;
	expiry = find_member(claims.data, claims.length, "exp");
	return read_number(&expiry) - ((double) UNIX_EPOCH_DAYS * SECS_PER_DAY) -
		   ((double) at / USECS_PER_SEC);
}

/*
 * The shorter of the lives that the answer and the token state.  A token that seems to have expired
 * is left for the brokers to judge, since our clock may be the one that is off.
 */
static int64
find_life_ms(const Response *response, const char *token, TimestampTz asked_at)
{
	Field expires_in = find_member(response->body, (int) response->length, "expires_in");
	double stated = read_number(&expires_in);
	double claimed = life_by_claim(token, asked_at);
	double seconds = USUAL_LIFE_SECONDS;

	if (stated > 0)
		seconds = claimed > 0 ? Min(stated, claimed) : stated;
	else if (claimed > 0)
		seconds = claimed;
	return (int64) (Max(Min(seconds, LONGEST_LIFE_SECONDS), SHORTEST_LIFE_SECONDS) * 1000);
}

static Attempt
read_token(const Response *response, TimestampTz asked_at)
{
	Field member = find_member(response->body, (int) response->length, "access_token");
	char *value = json_string(&member);
	int64 life_ms;

	if (value == NULL || *value == '\0')
		return (Attempt){.failure = "Its answer is not a JSON object with an \"access_token\""};
	if (member.length > MAX_TOKEN_BYTES || !http_fits_header(value))
		return (Attempt){.failure = "Its token is too long, or has a character that none may have"};
	life_ms = find_life_ms(response, value, asked_at);
	return (Attempt){
		{value, TimestampTzPlusMilliseconds(asked_at, life_ms),
		 TimestampTzPlusMilliseconds(asked_at, (int64) ((double) life_ms * RENEWAL_SHARE))}};
}

static Attempt
read_failure(const Response *response)
{
	static const char *const codes[] = {
		"invalid_request", "invalid_client",		 "invalid_grant", "unauthorized_client",
		"invalid_scope",   "unsupported_grant_type", "access_denied"};
	Field error = find_member(response->body, (int) response->length, "error");
	long status = response->status;
	Attempt attempt = {.failure = psprintf("It answered with status %ld", status),
					   .is_refused = status == 400 || status == 401 || status == 403,
					   .is_transient = status == 408 || status == 429 || status >= 500};

	for (size_t i = 0; i < lengthof(codes); i++)
	{
		if (string_equal(json_string(&error), codes[i]))
			attempt.failure = psprintf("%s and the error %s", attempt.failure, codes[i]);
	}
	return attempt;
}

static Attempt
ask(List *options, int timeout_ms)
{
	const char *scope = kafka_option(options, OAUTH_SCOPE);
	const char *authority = kafka_option(options, OAUTH_CA_FILE);
	TimestampTz asked_at = GetCurrentTimestamp();
	HttpRequest request = {
		.url = kafka_option(options, OAUTH_ENDPOINT),
		.body = "grant_type=client_credentials",
		.headers = list_make1("Accept: application/json"),
		.login = psprintf("%s:%s", kafka_option(options, OAUTH_CLIENT_ID),
						  kafka_option(options, OAUTH_SECRET)),
		/* To librdkafka, "probe" means the system's authorities. */
		.authority_file = string_equal(authority, "probe") ? NULL : authority,
		.authority_text = kafka_option(options, OAUTH_CA_TEXT),
		.timeout_ms = Max(timeout_ms, 1),
	};
	Response response;

	if (scope != NULL && *scope != '\0')
		request.body =
			psprintf("%s&scope=%s", request.body, url_escape(scope, strlen(scope), "-._"));
	response = http_request(&request);
	if (response.failure != NULL)
		return (Attempt){.failure = response.failure, .is_transient = response.may_pass};
	return response.status == 200 ? read_token(&response, asked_at) : read_failure(&response);
}

/* Ask until there is a token, a final answer, or no more of dlt.kafka_timeout. */
static Token
await_token(const char *server_name, List *options)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), dlt_kafka_timeout);
	Attempt attempt = ask(options, dlt_kafka_timeout);

	for (long pause = FIRST_PAUSE_MS; attempt.is_transient;
		 pause = Min(pause * 2, LONGEST_PAUSE_MS))
	{
		if (TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline) < pause * 2)
			break;
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, pause,
						 PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
		attempt =
			ask(options, (int) TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline));
	}
	if (attempt.is_refused)
		ereport(ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				errmsg("could not log in to Kafka server \"%s\": its token endpoint refused the "
					   "request",
					   server_name),
				errdetail("%s.", attempt.failure),
				errhint("Check the client's id, secret and scope in the user mapping of the "
						"dataset's owner."));
	if (attempt.failure != NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not get a token from the token endpoint of Kafka server \"%s\"",
					   server_name),
				errdetail("%s.", attempt.failure),
				errhint("Nothing is lost.  Try again when it is back, or check its options."));
	return attempt.token;
}

/* Try once to replace a token that is still good.  If that fails, try again at half of its rest. */
static Token
renew_early(List *options, Token token)
{
	long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), token.expires_at);
	Attempt attempt = ask(options, (int) Min(left, Min(dlt_kafka_timeout, RENEWAL_TIMEOUT_MS)));

	if (attempt.failure == NULL)
		return attempt.token;
	left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), token.expires_at);
	token.renew_at =
		TimestampTzPlusMilliseconds(token.expires_at, left > FIRST_PAUSE_MS ? -left / 2 : 0);
	return token;
}

/*
 * Return a token that has not expired, in the current memory context.  The options have been
 * checked by kafka_server_get().
 */
Token
token_get(const char *server_name, List *options)
{
	const KeptToken *kept = find_kept(options);
	TimestampTz now = GetCurrentTimestamp();
	Token token = {NULL};

	if (kept != NULL)
	{
		token = kept->token;
		token.value = pstrdup(token.value);
	}
	if (now < token.renew_at)
		return token;
	if (now < token.expires_at)
		token = renew_early(options, token);
	if (GetCurrentTimestamp() >= token.expires_at)
		token = await_token(server_name, options);
	keep(options, token);
	return token;
}

/*
 * Parse SASL's extensions (RFC 7628, section 3.1), as in "name=value,name=value", or return false.
 * As in librdkafka, a backslash lets a value have a comma.  The text may be NULL.
 */
bool
token_parse_extensions(const char *text, List **names_and_values)
{
	*names_and_values = NIL;
	if (text == NULL)
		return true;
	if (!http_fits_header(text))
		return false;
	while (*(text += strspn(text, ", ")) != '\0')
	{
		char *name = pnstrdup(text, strspn(text, LETTERS));
		StringInfoData value;

		text += strlen(name);
		if (*name == '\0' || strcmp(name, "auth") == 0 || *text != '=')
			return false;
		initStringInfo(&value);
		for (text++; *text != '\0' && *text != ','; text++)
		{
			if (*text == '\\' && text[1] != '\0')
				text++;
			appendStringInfoChar(&value, *text);
		}
		while (value.len > 0 && value.data[value.len - 1] == ' ')
			value.data[--value.len] = '\0';
		*names_and_values = lappend(lappend(*names_and_values, name), value.data);
	}
	return true;
}
