/*
 * Making an ordinary view what a script says of it.
 */
#ifndef DLT_SCRIPT_VIEW_H
#define DLT_SCRIPT_VIEW_H

#include "script/script.h"

extern bool apply_view_is_current(Script *script, const ScriptItem *item);
extern void apply_view(Script *script, const ScriptItem *item);

#endif
