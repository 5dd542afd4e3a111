/*
 * Datasets' files as one script of Pipeline SQL.
 */
#ifndef PGDLT_SCRIPT_H
#define PGDLT_SCRIPT_H

#include "libpq-fe.h"

#include "cli/server/target.h"

extern PGresult *script_deploy(const Site *site, const Array *datasets, const Array *resets,
							   const Array *keeps, const Array *reloads, bool allows_loss);
extern Array script_find_modified(const Site *site, const Array *datasets, bool in_production);

#endif
