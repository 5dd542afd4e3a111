/*
 * Updates: calls of refresh, and runs of pipelines in the background.
 */
#ifndef DLT_UPDATE_H
#define DLT_UPDATE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "catalog/dataset.h"

typedef enum UpdateState
{
	UPDATE_QUEUED,
	UPDATE_RUNNING,
	UPDATE_COMPLETED,
	UPDATE_FAILED,
	UPDATE_CANCELLED
} UpdateState;

/* catalog.sql describes the fields. */
typedef struct Update
{
	int64 id;
	TimestampTz finished_at;
	TimestampTz started_at;
	Oid role; /* it may have been dropped */
	char *pipeline;
	char *selector;
	bool full_refresh;
	UpdateState state;
	char *error;
	bool is_continuous;
	bool allow_loss;
	List *selected_ids; /* these two are lists of integers */
	List *full_ids;
} Update;

extern const char *update_state_name(UpdateState state);
extern Update *update_begin(const char *selector, bool full_refresh);
extern void update_end(Update *update, UpdateState state, const char *error);
extern void update_save(const Update *update);
extern void update_replace_error(int64 id, const char *error);

extern Update *update_get(int64 id, bool *is_uncommitted);
extern List *update_list_active(void);
extern bool update_selects(const Update *update, const Dataset *dataset);
extern void update_check_role(const Update *update);

static inline bool
update_is_active(const Update *update)
{
	return update->state == UPDATE_QUEUED || update->state == UPDATE_RUNNING;
}

#endif
