/*
 * Freeing a column from the readers that a script is about to replace.
 */
#ifndef DLT_SCRIPT_RELEASE_H
#define DLT_SCRIPT_RELEASE_H

#include "script/script.h"

extern bool release_readers(const Script *script, const ScriptItem *source, AttrNumber column);

#endif
