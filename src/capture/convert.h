/*
 * Converting the changes that wait in a log, when a column of its table is retyped.
 */
#ifndef DLT_CONVERT_H
#define DLT_CONVERT_H

#include "catalog/pg_attribute.h"
#include "catalog/source.h"
#include "nodes/nodes.h"

typedef struct Conversion Conversion;

extern Conversion *conversion_begin(const Source *source, const char *name, Node *expression,
									bool keeps_nulls);
extern Conversion *conversion_begin_cast(const Source *source, Form_pg_attribute logged, Oid type);
extern void conversion_finish(Conversion *self);
extern const char *conversion_find_failure(const Conversion *self, int32 flow_id);

#endif
