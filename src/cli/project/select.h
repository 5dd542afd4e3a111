/*
 * --select.
 */
#ifndef PGDLT_SELECT_H
#define PGDLT_SELECT_H

#include "cli/project/project.h"

extern bool selectors_want_modified(const Array *selectors);
extern void select_datasets(const Project *project, const Array *selectors,
							const Array *exclusions);
extern Array selected_datasets(const Project *project);
extern Entry *select_outright(const Project *project, const char *selector);
extern Array select_matches(const Project *project, const Array *selectors);

#endif
