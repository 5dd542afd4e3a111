/*
 * sources.yml.
 */
#ifndef PGDLT_SOURCES_H
#define PGDLT_SOURCES_H

#include "cli/project/project.h"

extern void sources_read(Project *project);

#endif
