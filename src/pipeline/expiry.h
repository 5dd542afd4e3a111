/*
 * Which rows of a table with a retention have expired, and which of those must wait.
 */
#ifndef DLT_EXPIRY_H
#define DLT_EXPIRY_H

#include "lib/stringinfo.h"

#include "catalog/dataset.h"
#include "catalog/update.h"
#include "util/role.h"

/* What a table's readers have yet to get. */
typedef struct Unread
{
	const Dataset *reader; /* the one that is furthest behind; NULL if none is */
	TransactionId since;   /* it lacks what this and later transactions wrote; if invalid, all */
} Unread;

extern void expiry_enter(const Dataset *dataset, SavedRole *saved);
extern char *expiry_condition(const Dataset *dataset);
extern char *expiry_overdue_condition(const Dataset *dataset);
extern Unread expiry_find_unread(const Dataset *dataset, const Update *update, List *full_ids);
extern bool expiry_must_wait(const Unread *unread, TransactionId writer);
extern void expiry_explain(StringInfo out, const Dataset *dataset);

#endif
