/*
 * Keeping a deploy from leaving streaming tables with rows that they should not have.
 */
#ifndef PGDLT_STREAMS_H
#define PGDLT_STREAMS_H

#include "cli/server/deployed.h"

extern const char *streams_describe(const Array *deployed);
extern void streams_refuse_doubling(const char *before, const Array *names);
extern Array streams_below(const Array *changed);
extern Array streams_reset(const Array *names);

#endif
