/*
 * Volumes: the folders and buckets that a superuser has opened to read_files.
 */
#ifndef DLT_VOLUME_H
#define DLT_VOLUME_H

#include "foreign/foreign.h"

typedef struct Volume
{
	char *name;
	const struct StoreRoutine *store;
	void *root; /* only its store knows what this means */
} Volume;

extern const char *volume_option(List *options, const char *name);
extern void volume_check_names(List *options, const char *const *names, const char *hint);
extern void volume_require_usage(const char *name, Oid role);
extern const char *volume_encoding(const char *name);
extern Volume *volume_open(const char *name, Oid role);
extern char *volume_show_path(const Volume *volume, const char *path);
extern char *volume_file_name(const Volume *volume, const char *path);

#endif
