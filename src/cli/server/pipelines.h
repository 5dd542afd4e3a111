/*
 * The pipelines' options, from dlt.yml to the database.
 */
#ifndef PGDLT_PIPELINES_H
#define PGDLT_PIPELINES_H

#include "cli/server/target.h"

extern int pipelines_declare(const Site *site, const Array *datasets);

#endif
