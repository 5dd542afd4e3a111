/*
 * Reading and writing whole files of text.
 */
#ifndef PGDLT_FILE_H
#define PGDLT_FILE_H

extern bool file_is_folder(const char *path);
extern const char *file_find_yaml(const char *folder, const char *stem);
extern char *file_read_text(const char *root, const char *file);
extern int line_at(const char *text, size_t offset);
extern void file_write(const char *path, const char *text);

#endif
