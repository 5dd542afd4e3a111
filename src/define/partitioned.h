/*
 * Datasets that are partitioned.
 */
#ifndef DLT_PARTITIONED_H
#define DLT_PARTITIONED_H

#include "define/request.h"
#include "define/reshape.h"

extern void partitioned_create(Reshape *reshape, const Request *request);
extern void partitioned_check_request(const Dataset *dataset, const Request *request,
									  bool changes_kind);
extern void partitioned_check_columns(const Reshape *reshape);

#endif
