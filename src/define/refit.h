/*
 * Giving the internal tables of totals the columns that their plan needs.
 */
#ifndef DLT_DEFINE_REFIT_H
#define DLT_DEFINE_REFIT_H

#include "totals/totals.h"

extern bool refit_is_possible(const Dataset *dataset, const Totals *totals);
extern bool refit_needs_zone(const Dataset *dataset, const Totals *totals);
extern void refit_follow_enums(const Dataset *dataset, const Totals *totals);
extern void refit_tables(const Dataset *dataset, const Totals *totals);

#endif
