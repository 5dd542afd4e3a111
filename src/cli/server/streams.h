/*
 * Emptying the streaming tables that a deploy is to load afresh.
 */
#ifndef PGDLT_STREAMS_H
#define PGDLT_STREAMS_H

#include "cli/server/deployed.h"

extern Array streams_below(const Array *changed);
extern Array streams_reset(const Array *names, bool allows_loss);

#endif
