/*
 * The SQL of RESCOPE steps.
 */
#ifndef DLT_SCOPE_SQL_H
#define DLT_SCOPE_SQL_H

#include "ivm/step/step.h"

extern char *scope_sql(const Step *step, bool is_whole);
extern char *trail_sql(const Step *trail);
extern bool trail_leads_to_all(const Step *trail);

#endif
