/*
 * Remembering which statements a dataset was deployed from.
 */
#ifndef DLT_SCRIPT_DIGEST_H
#define DLT_SCRIPT_DIGEST_H

#include "script/script.h"

extern void digest_record(const Script *script, const ScriptItem *item);

#endif
