/*
 * Where a volume's bucket is, and the keys that open it.
 *
 * Every role can read a server's options, so keys belong to user mappings.  A role can set its own
 * mapping, so nothing there names a host or a file.  An error never repeats an option's value,
 * since a secret may have been put in the wrong place.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "source/files/s3_bucket.h"
#include "source/files/volume.h"
#include "util/names.h"
#include "util/role.h"
#include "util/transfer.h"

#define DEFAULT_REGION "us-east-1"
#define MAX_NAME_LENGTH 255
#define MAX_REGION_LENGTH 63

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define NAME_CHARACTERS HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

/* Older versions leave the x-amz headers out of the signature, which Amazon refuses. */
#define OLDEST_CURL CURL_VERSION_BITS(7, 86, 0)

static bool
is_made_of(const char *text, const char *characters)
{
	return *text != '\0' && text[strspn(text, characters)] == '\0';
}

static void
refuse_value(const char *name, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("invalid value for option \"%s\"", name), errhint("%s", hint), errhidestmt(true),
			errhidecontext(true));
}

static bool
flag_is_set(List *options, const char *name)
{
	const char *value = volume_option(options, name);
	bool is_set = false;

	if (value != NULL && !parse_bool(value, &is_set))
		refuse_value(name, "Use true or false.");
	return is_set;
}

/* Return the bucket's name, and set the prefix. */
static char *
read_path(Bucket *bucket, const char *path)
{
	const char *start = path + strlen(BUCKET_SCHEME);
	char *name = pnstrdup(start, strcspn(start, "/"));
	const char *prefix = string_as_utf8(start + strlen(name) + (start[strlen(name)] == '/'));
	int length = (int) strlen(prefix);

	if (!is_made_of(name, NAME_CHARACTERS) || *name == '.' || strlen(name) > MAX_NAME_LENGTH)
		refuse_value("path", "Give a bucket and any prefix, as in 's3://lake/orders'.");
	while (length > 0 && prefix[length - 1] == '/')
		length--;
	bucket->prefix = psprintf("%.*s%s", length, prefix, length > 0 ? "/" : "");
	return name;
}

/* The host of an http or https URL with no login, query or fragment; else NULL. */
static char *
host_of(const char *url)
{
	char host[MAXPGPATH] = "";
	char *part = NULL;
	CURLU *parsed;

	if ((strncmp(url, "https://", strlen("https://")) != 0 &&
		 strncmp(url, "http://", strlen("http://")) != 0) ||
		strpbrk(url, "@?#") != NULL)
		return NULL;
	parsed = curl_url();
	if (parsed != NULL && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
		curl_url_get(parsed, CURLUPART_HOST, &part, 0) == CURLUE_OK)
		strlcpy(host, part, sizeof(host));
	curl_free(part);
	curl_url_cleanup(parsed);
	return *host != '\0' ? pstrdup(host) : NULL;
}

/* libcurl itself resolves the names under localhost, always to this machine. */
static bool
is_local(const char *host)
{
	const char *dot = strrchr(host, '.');

	return host_is_loopback(host) || (dot != NULL && strcmp(dot, ".localhost") == 0);
}

static char *
amazon_endpoint(const char *region)
{
	return psprintf("https://s3.%s.amazonaws.com%s", region,
					strncmp(region, "cn-", strlen("cn-")) == 0 ? ".cn" : "");
}

/*
 * Put the bucket's URL together.  Unless an option gives the style, Amazon gets the name in the
 * host if its certificate covers that, and another endpoint gets it in the path if its host does
 * not start with it already.
 */
static void
read_address(Bucket *bucket, List *options, const char *name)
{
	const char *given = volume_option(options, "endpoint");
	const char *style = volume_option(options, "addressing_style");
	bool allows_http = flag_is_set(options, "allow_http");
	char *endpoint = given != NULL ? pstrdup(given) : amazon_endpoint(bucket->region);
	const char *host = host_of(endpoint);
	const char *after_scheme;
	bool has_name;

	if (host == NULL)
	{
		refuse_value("endpoint",
					 "Give a URL such as 'https://storage.example.com:9000', with no keys in it.");
		return;
	}
	if (strncmp(endpoint, "http:", strlen("http:")) == 0 && !is_local(host) && !allows_http)
		refuse_value("endpoint",
					 "Use https, or set allow_http 'true' if nobody else can listen on the way.");
	if (style != NULL && strcmp(style, "path") != 0 && strcmp(style, "virtual") != 0)
		refuse_value("addressing_style", "Use 'path' or 'virtual'.");
	while (endpoint[strlen(endpoint) - 1] == '/')
		endpoint[strlen(endpoint) - 1] = '\0';

	after_scheme = strstr(endpoint, "://") + strlen("://");
	has_name = given != NULL && strncmp(host, name, strlen(name)) == 0 && host[strlen(name)] == '.';
	if (style != NULL)
		bucket->is_in_host = strcmp(style, "virtual") == 0;
	else
		bucket->is_in_host = given != NULL ? has_name : is_made_of(name, HOST_CHARACTERS);

	if (!bucket->is_in_host)
		bucket->url = psprintf("%s/%s", endpoint, name);
	else if (has_name)
		bucket->url = endpoint;
	else
		bucket->url =
			psprintf("%.*s%s.%s", (int) (after_scheme - endpoint), endpoint, name, after_scheme);
	if (bucket->is_in_host && (*host == '[' || is_made_of(host, "0123456789.")))
		refuse_value("addressing_style", "An endpoint that is an IP address needs 'path'.");
}

static Bucket *
read_options(List *options)
{
	Bucket *bucket = palloc0(sizeof(Bucket));
	const char *region = volume_option(options, "region");

	bucket->region = region != NULL ? region : DEFAULT_REGION;
	if (!is_made_of(bucket->region, NAME_CHARACTERS) || strchr(bucket->region, '.') != NULL ||
		strlen(bucket->region) > MAX_REGION_LENGTH)
		refuse_value("region", "Give a name such as 'eu-west-1'.");
	bucket->ca_file = volume_option(options, "ca_file");
	if (bucket->ca_file != NULL && !is_absolute_path(bucket->ca_file))
		refuse_value("ca_file", "Give the absolute path of a PEM file on the server.");
	read_address(bucket, options, read_path(bucket, volume_option(options, "path")));
	return bucket;
}

/* Check the options of a server.  This reaches out to nothing, so that a dump can be restored. */
void
bucket_check_options(List *options)
{
	volume_check_names(
		options,
		(const char *const[]){"path", "encoding", "endpoint", "region", "addressing_style",
							  "ca_file", "allow_http", "anonymous", NULL},
		"A bucket takes the options path, encoding, endpoint, region, addressing_style, ca_file, allow_http and anonymous.  "
		"Its keys go in a user mapping.");
	(void) flag_is_set(options, "anonymous");
	(void) read_options(options);
}

/* The value of an option that is sent in a header, or NULL. */
static const char *
header_option(List *options, const char *name)
{
	const char *value = volume_option(options, name);

	for (const char *c = value; c != NULL && (c == value || *c != '\0'); c++)
	{
		if ((uint8) *c <= ' ' || (uint8) *c > '~')
			refuse_value(name, "Give printable ASCII characters, with no space or line break.");
	}
	return value;
}

static void
read_keys(Bucket *bucket, List *options)
{
	bucket->access_key_id = header_option(options, "access_key_id");
	bucket->secret_access_key = volume_option(options, "secret_access_key");
	bucket->session_token = header_option(options, "session_token");
	if (options != NIL && (bucket->access_key_id == NULL || bucket->secret_access_key == NULL))
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("a user mapping for a volume needs both of its keys"),
				errhint("Give the options access_key_id and secret_access_key."), errhidestmt(true),
				errhidecontext(true));
}

/* Check the options of a user mapping. */
void
bucket_check_keys(List *options)
{
	volume_check_names(
		options, (const char *const[]){"access_key_id", "secret_access_key", "session_token", NULL},
		"A user mapping for a volume takes the options access_key_id, secret_access_key and session_token.");
	read_keys(&(Bucket){0}, options);
}

/* Return the Bucket, with the keys of the role's user mapping.  This connects to nothing. */
void *
bucket_open(const ForeignServer *server, Oid role)
{
	Bucket *bucket = read_options(server->options);

	bucket->volume_name = server->servername;
	read_keys(bucket, role_mapping_options(role, server->serverid));
	if (bucket->access_key_id == NULL && !flag_is_set(server->options, "anonymous"))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("role \"%s\" has no user mapping with keys for volume \"%s\"",
				   GetUserNameFromId(role, false), server->servername),
			errhint(
				"Create one with the options access_key_id and secret_access_key.  For a public bucket, give the server the option anonymous 'true'."));
	if (curl_version_info(CURLVERSION_NOW)->version_num < OLDEST_CURL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot read volume \"%s\" with libcurl %s", server->servername,
					   curl_version_info(CURLVERSION_NOW)->version),
				errhint("Install libcurl 7.86 or later on the server."));
	return bucket;
}
