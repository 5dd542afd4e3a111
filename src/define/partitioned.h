/*
 * Datasets that are partitioned.
 */
#ifndef DLT_PARTITIONED_H
#define DLT_PARTITIONED_H

#include "define/define.h"
#include "define/reshape.h"

extern void partitioned_create(Reshape *reshape, const Request *request);
extern void partitioned_check_request(const Dataset *dataset, const Request *request,
									  bool changes_kind);
extern void partitioned_check_columns(const Reshape *reshape);

extern void partitioned_admit(const Dataset *dataset, Oid partition);
extern void partitioned_follow_owner(const Dataset *dataset);
extern void partitioned_follow_schema(const Dataset *dataset);
extern void partitioned_follow_name(const Dataset *dataset, const char *old_name);
extern void partitioned_follow_identity(const Dataset *dataset);
extern void partitioned_before_drop(Oid relid);

#endif
