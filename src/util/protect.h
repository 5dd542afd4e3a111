/*
 * Keeping other roles from reading and writing the tables that we make.
 */
#ifndef DLT_PROTECT_H
#define DLT_PROTECT_H

typedef struct RowSecurity
{
	bool is_enabled;
	bool is_forced;
} RowSecurity;

extern RowSecurity protect_get_row_security(Oid relid);
extern void protect_set_row_security(Oid relid, RowSecurity security);
extern bool protect_begin_hiding(void);
extern void protect_from_readers(Oid relid);
extern void protect_from_writers(Oid relid);
extern bool protect_check_writer(Oid relid);

#endif
