/*
 * Volumes: the folders that a superuser has opened to read_files.
 */
#ifndef DLT_VOLUME_H
#define DLT_VOLUME_H

typedef struct Volume
{
	char *name;
	char *root; /* with no links in it, and no slash at its end */
} Volume;

extern void volume_require_usage(const char *name, Oid role);
extern const char *volume_encoding(const char *name);
extern Volume *volume_open(const char *name, Oid role);
extern char *volume_show_path(const Volume *volume, const char *path);
extern void volume_refuse(const Volume *volume, const char *path);
extern char *volume_resolve(const Volume *volume, const char *path);
extern int volume_open_file(const Volume *volume, const char *path);

#endif
