/*
 * The queries and expressions of a script, as the server is to read them.
 */
#ifndef DLT_SCRIPT_RENDER_H
#define DLT_SCRIPT_RENDER_H

#include "script/script.h"

extern List *flow_inputs(const Script *script, const ScriptFlow *flow);
extern List *temporary_views(List *inputs);
extern char *render_flow(const Script *script, const ScriptFlow *flow);
extern char *render_expression(const Script *script, Span span);
extern void render_into(Text *text, const Script *script, Span span);
extern char *render_finish(const Script *script, Text *text);

#endif
