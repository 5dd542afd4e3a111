/*
 * The SQL of trails that inequalities tie to the stored rows.
 */
#ifndef DLT_RANGE_SQL_H
#define DLT_RANGE_SQL_H

#include "ivm/step/step.h"

extern bool range_is_probed(const Step *step);
extern char *range_trail_sql(const Step *trail, const char *stored);

#endif
