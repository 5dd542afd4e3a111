/*
 * Passing a change log from a table to the one that replaces it.
 */
#ifndef DLT_HANDOVER_H
#define DLT_HANDOVER_H

#include "capture/log.h"
#include "catalog/source.h"

extern bool handover_has_backlog(const Log *log, const Reader *reader);
extern bool handover_is_possible(const Source *source, Oid successor);
extern void handover_detach(Source *source);
extern void handover_attach(Source *source, Oid successor);

#endif
