/*
 * A bucket's answers, and what its failures and refusals mean.
 *
 * The description of an error may quote the request, with its key and token.  So only the error's
 * code and a region are ever repeated.  No SQLSTATE here is one that on_error takes for a bad row.
 */
#include "postgres.h"

#include "source/files/s3_answer.h"
#include "source/files/s3_xml.h"

#define MAX_WORD_LENGTH 40

#define ADDRESS_HINT "Check the volume's options path, endpoint, region and addressing_style."
#define KEYS_HINT "Check access_key_id, secret_access_key and session_token in the user mapping."
#define TOKEN_HINT "Put a new session_token, with its keys, in the user mapping."

typedef struct Refusal
{
	const char *code;
	int sqlstate;
	const char *hint;
} Refusal;

static const Refusal refusals[] = {
	{"NoSuchBucket", ERRCODE_UNDEFINED_FILE, "The bucket does not exist.  " ADDRESS_HINT},
	{"InvalidAccessKeyId", ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION, KEYS_HINT},
	{"SignatureDoesNotMatch", ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION, KEYS_HINT},
	{"InvalidToken", ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION, KEYS_HINT},
	{"InvalidTokenId", ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION, KEYS_HINT},
	{"ExpiredToken", ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION, TOKEN_HINT},
	{"TokenRefreshRequired", ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION, TOKEN_HINT},
	{"RequestTimeTooSkewed", ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION,
	 "Set the clock of the database server."},
	{"InvalidObjectState", ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
	 "The object is archived.  Restore it, or leave it out of the path."},
};

/* An ETag without its quotes or its mark of weakness, or NULL if it cannot be sent in a header. */
char *
s3_bare_etag(const char *etag)
{
	size_t length = 0;

	if (strncmp(etag, "W/", strlen("W/")) == 0)
		etag += strlen("W/");
	etag += *etag == '"';
	while (etag[length] > ' ' && etag[length] <= '~' && etag[length] != '"')
		length++;
	if (length == 0 || length >= S3_HEADER_BYTES - strlen("W/\"\"") ||
		etag[length + (etag[length] == '"')] != '\0')
		return NULL;
	return pnstrdup(etag, length);
}

/* The text, which may be NULL, if it is fit for a message; else "". */
static const char *
as_word(const char *text)
{
	if (text == NULL || strlen(text) > MAX_WORD_LENGTH)
		return "";
	for (const char *c = text; *c != '\0'; c++)
	{
		if (IS_HIGHBIT_SET(*c) || (!isalnum((uint8) *c) && strchr("-.", *c) == NULL))
			return "";
	}
	return text;
}

/* Such as "NoSuchKey", or "" if the body gives none. */
const char *
s3_error_code(const S3Answer *answer)
{
	return as_word(xml_child_text(xml_read(answer->body, answer->length), "Code"));
}

static char *
describe(const S3Answer *answer)
{
	const char *code = s3_error_code(answer);

	if (*code == '\0')
		return psprintf("The server answered with HTTP status %ld.", answer->status);
	return psprintf("The server answered with HTTP status %ld (%s).", answer->status, code);
}

/* Raise the error for a transfer that cannot succeed as the volume is set up. */
void
s3_refuse_transfer(const char *volume_name, CURLcode result)
{
	ereport(
		ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
		errmsg("could not connect to volume \"%s\"", volume_name),
		errdetail("%s.", curl_easy_strerror(result)),
		errhint(
			"Check its option endpoint.  If a private authority signed the certificate, name that authority's file in the option ca_file."));
}

/* Return a sentence about a failure that may pass, or NULL if there is an answer to go by. */
const char *
s3_find_passing_fault(const char *volume_name, CURLcode result, const S3Answer *answer)
{
	long status = answer->status;

	if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
		s3_refuse_transfer(volume_name, result);
	if (result != CURLE_OK)
		return psprintf("%s.", curl_easy_strerror(result));
	if (status == HTTP_REQUEST_TIMEOUT || status == HTTP_TOO_MANY_REQUESTS ||
		(status >= HTTP_SERVER_ERROR && status != HTTP_NOT_IMPLEMENTED) ||
		(status == HTTP_BAD_REQUEST && strcmp(s3_error_code(answer), "RequestTimeout") == 0))
		return describe(answer);
	return NULL;
}

/* The region that the answer says the bucket is in, or "". */
static const char *
named_region(const S3Answer *answer)
{
	if (*answer->region != '\0')
		return as_word(answer->region);
	return as_word(xml_child_text(xml_read(answer->body, answer->length), "Region"));
}

static Refusal
explain_refusal(const Bucket *bucket, const S3Answer *answer)
{
	const char *code = s3_error_code(answer);
	const char *region = named_region(answer);
	Refusal refusal = {code, ERRCODE_IO_ERROR, ADDRESS_HINT};

	for (size_t i = 0; i < lengthof(refusals); i++)
	{
		if (strcmp(code, refusals[i].code) == 0)
			return refusals[i];
	}
	if (answer->status == HTTP_UNAUTHORIZED || answer->status == HTTP_FORBIDDEN)
	{
		refusal.sqlstate = ERRCODE_INSUFFICIENT_PRIVILEGE;
		refusal.hint =
			"Give the user mapping keys that have the permissions s3:ListBucket and s3:GetObject.";
	}
	else if (*region != '\0' && strcmp(region, bucket->region) != 0)
		refusal.hint = psprintf("Set the volume's option region to '%s'.", region);
	else if (answer->status >= HTTP_MULTIPLE_CHOICES && answer->status < HTTP_BAD_REQUEST)
		refusal.hint = "No redirect is followed.  " ADDRESS_HINT;
	return refusal;
}

/* Raise the error for a refusal to read a file, or to list the volume if the file is NULL. */
void
s3_refuse_answer(const Bucket *bucket, const char *file, const S3Answer *answer)
{
	Refusal refusal = explain_refusal(bucket, answer);
	const char *detail = describe(answer);

	ereport(ERROR, errcode(refusal.sqlstate),
			file != NULL ? errmsg("could not read file \"%s\"", file) :
						   errmsg("could not list volume \"%s\"", bucket->volume_name),
			errdetail("%s", detail), errhint("%s", refusal.hint));
}
