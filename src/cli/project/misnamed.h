/*
 * Files that were meant to be a part of a project, and that their names would leave out.
 */
#ifndef PGDLT_MISNAMED_H
#define PGDLT_MISNAMED_H

extern void misnamed_check_yaml(const char *root, const char *stem);
extern void misnamed_check_datasets_folder(const char *root);
extern void misnamed_check_dataset(const char *root, const char *file);

#endif
