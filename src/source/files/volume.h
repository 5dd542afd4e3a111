/*
 * Volumes: the folders that a superuser has opened to read_files.
 */
#ifndef DLT_VOLUME_H
#define DLT_VOLUME_H

typedef struct Volume
{
	char *name;
	const struct StoreRoutine *store;
	char *root; /* only its store knows what this means */
} Volume;

extern void volume_require_usage(const char *name, Oid role);
extern const char *volume_encoding(const char *name);
extern Volume *volume_open(const char *name, Oid role);
extern char *volume_show_path(const Volume *volume, const char *path);
extern char *volume_file_name(const Volume *volume, const char *path);

#endif
