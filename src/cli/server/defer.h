/*
 * Choosing which copy of a dataset each reference reads.
 */
#ifndef PGDLT_DEFER_H
#define PGDLT_DEFER_H

#include "cli/server/target.h"

extern void defer_to_production(const Site *site, bool favors_production);
extern void defer_as_deployed(const Site *site);
extern void defer_add_missing(const Site *site);
extern void defer_print(const Site *site, const Array *datasets);

#endif
