/*
 * Whether this library and the database's extension are of one version.
 */
#ifndef DLT_EXTENSION_H
#define DLT_EXTENSION_H

#include "fmgr.h"

/* For the processes that we start to load. */
#define DLT_LIBRARY "$libdir/dlt"

/*
 * PG_FUNCTION_INFO_V1, for a function that is refused unless the versions agree.
 *
 * Another version's catalog may declare the function with other arguments or another result, so
 * the check has to come before the first of them is read.  It is made when the server looks the
 * function up, which a session does again whenever the declaration has changed.
 */
#define CHECKED_FUNCTION_INFO_V1(name)                                                             \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                               \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##name(void);                               \
	const Pg_finfo_record *pg_finfo_##name(void)                                                   \
	{                                                                                              \
		return extension_checked_function_info();                                                  \
	}                                                                                              \
	extern int no_such_variable

extern void extension_init(void);
extern bool extension_is_current(void);
extern void extension_check_version(int elevel);
extern bool extension_is_changing(void);
extern const Pg_finfo_record *extension_checked_function_info(void);

#endif
