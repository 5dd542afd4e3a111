/*
 * dlt.yml.
 */
#ifndef PGDLT_CONFIG_H
#define PGDLT_CONFIG_H

#include "cli/project/project.h"

#define USER_PLACEHOLDER "${user}"

extern void config_read(Project *project);
extern Target *config_target(const Project *project, const char *name);

#endif
