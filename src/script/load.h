/*
 * From the text of a script to its items in order, and from an error back to the text.
 */
#ifndef DLT_SCRIPT_LOAD_H
#define DLT_SCRIPT_LOAD_H

#include "fmgr.h"

#include "script/script.h"

extern Script *script_from_arguments(FunctionCallInfo fcinfo, const char *function);
extern void script_load(Script *script);
extern void script_blame(Script *script, int token);
extern void script_enter(Script *script, const ScriptSection *section);
extern void script_rethrow(const Script *script, ErrorData *error);

#endif
