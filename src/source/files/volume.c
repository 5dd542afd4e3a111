/*
 * Volumes: the folders and buckets that a superuser has opened to read_files.
 *
 * A volume is a foreign server.  Its option path says which store has it, and where.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "format/value/options.h"
#include "source/files/s3_bucket.h"
#include "source/files/store.h"
#include "util/compat.h"
#include "util/names.h"

#define WRAPPER "dlt_files"

static const StoreRoutine *const stores[] = {&posix_store, &s3_store};

static const StoreRoutine *
find_store(const char *location)
{
	for (size_t i = 0; i < lengthof(stores); i++)
	{
		if (strncmp(location, stores[i]->prefix, strlen(stores[i]->prefix)) == 0)
			return stores[i];
	}
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("a volume needs an absolute path or a bucket"),
			errhint("Give it as in OPTIONS (path '/srv/landing') or (path 's3://lake/orders')."),
			errhidestmt(true), errhidecontext(true));
}

/* NULL if there is no such option. */
const char *
volume_option(List *options, const char *name)
{
	foreach_node(DefElem, option, options)
	{
		if (strcmp(option->defname, name) == 0)
			return defGetString(option);
	}
	return NULL;
}

/*
 * Refuse any option that is not among the names, which end with NULL.  The statement may hold a
 * secret, so it stays out of the log.
 */
void
volume_check_names(List *options, const char *const *names, const char *hint)
{
	foreach_node(DefElem, option, options)
	{
		const char *const *name = names;

		while (*name != NULL && strcmp(*name, option->defname) != 0)
			name++;
		if (*name == NULL)
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("invalid option \"%s\"", option->defname), errhint("%s", hint),
					errhidestmt(true), errhidecontext(true));
	}
}

static void
check_server(List *options)
{
	const char *path = volume_option(options, "path");
	const char *encoding = volume_option(options, "encoding");

	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only a superuser may set the path of a volume"),
				errhint("Ask one to create it, and to grant you USAGE on it."), errhidestmt(true));
	find_store(path != NULL ? path : "")->check_options(options);
	if (encoding != NULL)
		(void) option_to_encoding(encoding);
}

PG_FUNCTION_INFO_V1(dlt_validate_volume);

Datum
dlt_validate_volume(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));

	/* A validator is not told which server a mapping is for, but only a bucket has a use for one.
	 */
	if (PG_GETARG_OID(1) == ForeignServerRelationId)
		check_server(options);
	else if (PG_GETARG_OID(1) == UserMappingRelationId)
		bucket_check_keys(options);
	else
		volume_check_names(options, (const char *const[]){NULL},
						   "Only the servers and user mappings of " WRAPPER " take options.");
	PG_RETURN_VOID();
}

/* iconv's name for the volume's encoding, or NULL if it has none or does not exist. */
const char *
volume_encoding(const char *name)
{
	const ForeignServer *server = name_to_server(name, WRAPPER);
	const char *value = server != NULL ? volume_option(server->options, "encoding") : NULL;

	return value ? option_to_encoding(value) : NULL;
}

static ForeignServer *
find_server(const char *name, Oid role)
{
	ForeignServer *server = name_to_server(name, WRAPPER);

	if (server == NULL || volume_option(server->options, "path") == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("volume \"%s\" does not exist", name),
			errhint("A path starts with a volume, which a superuser makes with CREATE SERVER name "
					"FOREIGN DATA WRAPPER " WRAPPER " OPTIONS (path '/folder')."));
	if (server_aclcheck(server->serverid, role, ACL_USAGE) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for volume \"%s\"", server->servername),
				errhint("Grant USAGE on that foreign server to role \"%s\".",
						GetUserNameFromId(role, false)));
	return server;
}

/* Check that the volume exists and that the role may read it, without touching its store. */
void
volume_require_usage(const char *name, Oid role)
{
	(void) find_server(name, role);
}

/* The role must have USAGE on the volume.  A bucket is read with the keys of that role. */
Volume *
volume_open(const char *name, Oid role)
{
	const ForeignServer *server = find_server(name, role);
	Volume *volume = palloc(sizeof(Volume));

	volume->name = server->servername;
	volume->store = find_store(volume_option(server->options, "path"));
	volume->root = volume->store->find_root(server, role);
	return volume;
}

/* A path with the volume's name in front.  Bytes that are not valid text are spelled out. */
char *
volume_show_path(const Volume *volume, const char *path)
{
	StringInfoData shown;
	int length = (int) strlen(path);

	initStringInfo(&shown);
	appendStringInfoString(&shown, volume->name);
	appendStringInfoChar(&shown, '/');
	for (int done = 0; done < length;)
	{
		int count = pg_encoding_verifymbstr(GetDatabaseEncoding(), path + done, length - done);

		appendBinaryStringInfo(&shown, path + done, count);
		done += count;
		if (done < length)
			appendStringInfo(&shown, "\\x%02x", (uint8) path[done++]);
	}
	return shown.data;
}

/* The name by which a file is listed and stored: its shown path, which must not be too long. */
char *
volume_file_name(const Volume *volume, const char *path)
{
	char *name = volume_show_path(volume, path);

	if (strlen(name) > (size_t) volume->store->max_name_bytes)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("path \"%s\" is longer than the limit of %d bytes", name,
					   volume->store->max_name_bytes),
				errhint("Rename it."));
	return name;
}
