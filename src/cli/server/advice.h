/*
 * The server's hints, for someone who has only pgdlt and files.
 */
#ifndef PGDLT_ADVICE_H
#define PGDLT_ADVICE_H

#include "cli/util/output.h"

extern void advice_note_development(const char *schema, const char *owner);
extern void advice_adapt(Problem *problem);

#endif
