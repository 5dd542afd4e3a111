/*
 * Whether this library and the database's extension are of one version.
 */
#ifndef DLT_EXTENSION_H
#define DLT_EXTENSION_H

extern void extension_init(void);
extern bool extension_is_current(void);
extern void extension_check_version(int elevel);
extern bool extension_is_changing(void);

#endif
