/*
 * Resolving a project's references, and judging them.
 */
#ifndef PGDLT_LINT_H
#define PGDLT_LINT_H

#include "cli/project/project.h"

extern void lint_project(Project *project, const Target *target);

#endif
