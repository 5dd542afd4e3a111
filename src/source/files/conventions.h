/*
 * Keeping what a flow has settled about its columns from one refresh to the next.
 */
#ifndef DLT_FILE_CONVENTIONS_H
#define DLT_FILE_CONVENTIONS_H

#include "lib/stringinfo.h"

#include "catalog/flow.h"
#include "format/file/settle.h"
#include "source/files/call.h"

extern void conventions_load(Settler *settler, const Flow *flow, const FileCall *call);
extern void conventions_store(Settler *settler, const Flow *flow, const FileCall *call);
extern void conventions_explain(StringInfo out, const Flow *flow, const FileCall *call);
extern bool call_reads_file(const FileCall *call, const char *file);

#endif
