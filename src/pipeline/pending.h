/*
 * What waits for one dataset's next refresh.
 */
#ifndef DLT_PENDING_H
#define DLT_PENDING_H

#include "capture/cursor.h"
#include "source/source.h"

typedef struct Pending
{
	bool has_work;		/* the next refresh is known to have something to do, or a replay has */
	bool is_uncertain;	/* it may find work that cannot be seen beforehand */
	bool is_uncounted;	/* rows is not the number of changes that it will read */
	int64 rows;			/* changes and messages to read, and entries to publish */
	TimestampTz oldest; /* the earliest known time of any of that work, or 0 */
	char *obstacle;		/* the error that it would meet before reading anything, or NULL */
} Pending;

extern Pending pending_find(const Dataset *dataset, SourceMemos *memos);
extern void pending_note_time(Pending *pending, TimestampTz at);
extern void pending_note_build(Pending *pending);
extern void pending_add_backlog(Pending *pending, const Reader *reader, const Backlog *backlog);

#endif
