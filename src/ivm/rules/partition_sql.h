/*
 * The SQL of PARTITION_RECOMPUTE steps.
 */
#ifndef DLT_IVM_RULES_PARTITION_SQL_H
#define DLT_IVM_RULES_PARTITION_SQL_H

#include "ivm/step/step.h"

extern char *partition_sql(const Step *step, bool is_whole);
extern char *trail_sql(const Step *trail);
extern bool trail_leads_to_all(const Step *trail);

#endif
