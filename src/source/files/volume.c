/*
 * Volumes: the folders that a superuser has opened to read_files.
 *
 * A volume is a foreign server.  Its option path says which store has it, and where.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "format/value/options.h"
#include "source/files/store.h"
#include "util/compat.h"
#include "util/names.h"

#define WRAPPER "dlt_files"

static const StoreRoutine *const stores[] = {&posix_store};

static const StoreRoutine *
find_store(const char *location)
{
	for (size_t i = 0; i < lengthof(stores); i++)
	{
		if (strncmp(location, stores[i]->prefix, strlen(stores[i]->prefix)) == 0)
			return stores[i];
	}
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("a volume needs an absolute path"),
			errhint("Give it as in OPTIONS (path '/srv/landing')."));
}

PG_FUNCTION_INFO_V1(dlt_validate_volume);

Datum
dlt_validate_volume(PG_FUNCTION_ARGS)
{
	bool is_volume = PG_GETARG_OID(1) == ForeignServerRelationId;
	const char *path = "";

	foreach_node(DefElem, option, untransformRelOptions(PG_GETARG_DATUM(0)))
	{
		if (is_volume && strcmp(option->defname, "path") == 0)
			path = defGetString(option);
		else if (is_volume && strcmp(option->defname, "encoding") == 0)
			(void) option_to_encoding(defGetString(option));
		else
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("invalid option \"%s\"", option->defname),
					errhint("A server of " WRAPPER
							" takes the options path and encoding, and nothing takes any other."));
	}
	if (is_volume && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only a superuser may set the path of a volume"),
				errhint("Ask one to create it, and to grant you USAGE on it."));
	if (is_volume)
		(void) find_store(path);
	PG_RETURN_VOID();
}

/* NULL if the server, which may itself be NULL, has no such option. */
static const char *
find_option(const ForeignServer *server, const char *name)
{
	if (server == NULL)
		return NULL;
	foreach_node(DefElem, option, server->options)
	{
		if (strcmp(option->defname, name) == 0)
			return defGetString(option);
	}
	return NULL;
}

/* iconv's name for the volume's encoding, or NULL if it has none or does not exist. */
const char *
volume_encoding(const char *name)
{
	const char *value = find_option(name_to_server(name, WRAPPER), "encoding");

	return value ? option_to_encoding(value) : NULL;
}

static ForeignServer *
find_server(const char *name, Oid role)
{
	ForeignServer *server = name_to_server(name, WRAPPER);

	if (server == NULL || find_option(server, "path") == NULL)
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

/* The role must have USAGE on the volume. */
Volume *
volume_open(const char *name, Oid role)
{
	const ForeignServer *server = find_server(name, role);
	const char *location = find_option(server, "path");
	Volume *volume = palloc(sizeof(Volume));

	volume->name = server->servername;
	volume->store = find_store(location);
	volume->root = volume->store->find_root(volume->name, location);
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

	if (strlen(name) >= MAXPGPATH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("path \"%s\" is longer than the limit of %d bytes", name, MAXPGPATH - 1),
				errhint("Rename it."));
	return name;
}
