/*
 * How PostgreSQL spells what Spark spells otherwise.
 */
#ifndef DLT_SCRIPT_DIALECT_H
#define DLT_SCRIPT_DIALECT_H

#include "script/tokens.h"

extern const char *spark_hint(const char *script, const Tokens *tokens, int offset, int sqlstate);

#endif
