/*
 * What a dataset's file declares, and what it reads.
 */
#ifndef PGDLT_OUTLINE_H
#define PGDLT_OUTLINE_H

#include "cli/project/project.h"

extern void outline_read(Entry *dataset);

#endif
