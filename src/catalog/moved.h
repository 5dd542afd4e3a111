/*
 * The relations that flows read, and that have been renamed, replaced or dropped since.
 */
#ifndef DLT_MOVED_H
#define DLT_MOVED_H

#include "nodes/pg_list.h"

typedef enum MovedKind
{
	MOVED_RENAMED = 'r', /* the flow reads it, directly or through views */
	MOVED_AWAITED = 'a', /* the flow is stalled, and its saved query names it */
	MOVED_DROPPED = 'd', /* a cascade from it stalled the flow, in a transaction yet to be judged */
	MOVED_LATE = 'l',	 /* the next came about only after the swap, so writes went unlogged */
	MOVED_REPLACED = 's' /* the flow streamed it, and its change log has passed to another table */
} MovedKind;

/* catalog.sql describes the fields. */
typedef struct MovedInput
{
	int32 flow_id;
	int32 id;
	int32 dataset_id;
	MovedKind kind;
	Oid relid;
	Oid owner;
	char relkind;
	List *names;
	int32 source_id;
	char *spelling;
	char *query;
	List *functions;
} MovedInput;

extern List *moved_list(int32 flow_id);
extern List *moved_list_of_kind(int32 flow_id, MovedKind kind);
extern List *moved_all(void);
extern void moved_save(MovedInput *input);
extern void moved_delete(const MovedInput *input);
extern void moved_forget(int32 flow_id);

#endif
