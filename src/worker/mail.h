/*
 * Sending mail, without ever waiting for it.
 */
#ifndef DLT_MAIL_H
#define DLT_MAIL_H

#include "nodes/pg_list.h"

extern void mail_check_address(const char *address);
extern char *mail_send(int64 update_id, List *addresses, const char *subject, const char *body);
extern bool mail_is_pending(void);
extern char *mail_advance(int64 *update_id);

#endif
