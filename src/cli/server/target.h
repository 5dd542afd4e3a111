/*
 * Where a project's datasets are in the database, for one target.
 */
#ifndef PGDLT_TARGET_H
#define PGDLT_TARGET_H

#include "cli/project/project.h"

/* A project, and a target that has been connected to. */
typedef struct Site
{
	Project *project;
	const Target *target;
	const char *prefix; /* with the developer's name in it */
	bool is_development;
	bool has_extension;
	Array orphan_views; /* their names */
} Site;

extern Site *site_open(Project *project, const Target *target);
extern void site_require_extension(const Site *site);
extern void site_create_extension(Site *site);
extern void site_claim_schemas(const Site *site, const Array *datasets);
extern char *site_mark(const Site *site);

#endif
