/*
 * Volumes: the folders that a superuser has opened to read_files.
 *
 * Paths here are within a volume, and "" is its root.  Errors show them as users write them, and
 * never where the volume is.
 */
#include "postgres.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"

#include "format/value/options.h"
#include "source/files/volume.h"
#include "util/compat.h"
#include "util/names.h"

#define WRAPPER "dlt_files"

/* A file that is open until its memory context goes. */
typedef struct HeldFile
{
	MemoryContextCallback callback;
	int fd;
} HeldFile;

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
	if (is_volume && !is_absolute_path(path))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("a volume needs an absolute path"),
				errhint("Give it as in OPTIONS (path '/srv/landing')."));
	PG_RETURN_VOID();
}

/* NULL if the server, which may itself be NULL, has no such option. */
static const char *
find_option(const ForeignServer *server, const char *name)
{
	foreach_node(DefElem, option, server ? server->options : NIL)
	{
		if (strcmp(option->defname, name) == 0)
			return defGetString(option);
	}
	return NULL;
}

/* The name for iconv of the encoding that is set on a volume, or NULL.  The volume need not exist.
 */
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

/* This does not look at the file system. */
void
volume_require_usage(const char *name, Oid role)
{
	(void) find_server(name, role);
}

/* NULL if that fails, with errno set. */
static char *
real_path(const char *path)
{
	char buffer[PATH_MAX];

	return realpath(path, buffer) == NULL ? NULL : pstrdup(strcmp(buffer, "/") == 0 ? "" : buffer);
}

Volume *
volume_open(const char *name, Oid role)
{
	const ForeignServer *server = find_server(name, role);
	Volume *volume = palloc(sizeof(Volume));

	volume->name = server->servername;
	if ((volume->root = real_path(find_option(server, "path"))) == NULL)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open volume \"%s\": %m", volume->name),
				errhint("Its folder must exist on the server, which must be able to read it."));
	return volume;
}

/* With the volume's name in front.  Bytes that are not text are spelled out. */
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
		if ((done += count) < length)
			appendStringInfo(&shown, "\\x%02x", (uint8) path[done++]);
	}
	return shown.data;
}

/* For a failure that errno tells of.  The server takes what it does not expect for its own fault.
 */
void
volume_refuse(const Volume *volume, const char *path)
{
	int failure = errno;
	const char *shown = volume_show_path(volume, path);

	errno = failure;
	ereport(ERROR,
			failure == ELOOP || failure == ENAMETOOLONG || failure == ENXIO ?
				errcode(ERRCODE_IO_ERROR) :
				errcode_for_file_access(),
			errmsg("could not read \"%s\": %m", shown),
			failure == ELOOP ? errhint("Remove the link that leads back to itself.") :
							   errhint("Let the server read it, or remove it."));
}

/* Where a path leads once links are followed, or NULL if there is nothing there. */
char *
volume_resolve(const Volume *volume, const char *path)
{
	char *real = real_path(psprintf("%s/%s", volume->root, path));
	size_t length = strlen(volume->root);

	if (real == NULL && (errno == ENOENT || errno == ENOTDIR))
		return NULL;
	if (real == NULL)
		volume_refuse(volume, path);
	else if (strncmp(real, volume->root, length) == 0 &&
			 (real[length] == '/' || real[length] == '\0'))
		return real + length + (real[length] == '/');
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot read \"%s\", which links to outside its volume",
				   volume_show_path(volume, path)),
			errhint("Remove the link, or leave it out of the path."));
	return NULL;
}

/* Open a resolved path a step at a time, so that no link that is swapped in meanwhile is followed.
 */
static int
open_without_links(const Volume *volume, char *path)
{
	int fd = BasicOpenFile(psprintf("%s/", volume->root), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char *rest = NULL;

	for (char *name = strtok_r(path, "/", &rest); fd >= 0 && name != NULL;
		 name = strtok_r(NULL, "/", &rest))
	{
		int next = openat(fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		int saved_errno = errno;

		close(fd);
		errno = saved_errno;
		fd = next;
	}
	return fd;
}

static void
close_file(void *arg)
{
	close(((HeldFile *) arg)->fd);
	ReleaseExternalFD();
}

/* -1 if there is no such file.  It is closed when the current memory context is reset. */
int
volume_open_file(const Volume *volume, const char *path)
{
	HeldFile *held = palloc(sizeof(HeldFile));
	char *real = volume_resolve(volume, path);

	if (real == NULL)
		return -1;
	if ((held->fd = open_without_links(volume, real)) < 0)
	{
		if (errno != ENOENT)
			volume_refuse(volume, path);
		return -1;
	}
	held->callback = (MemoryContextCallback){close_file, held};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &held->callback);
	ReserveExternalFD();
	return held->fd;
}
