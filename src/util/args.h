/*
 * Reading the arguments of our SQL functions.
 */
#ifndef DLT_ARGS_H
#define DLT_ARGS_H

#include "fmgr.h"
#include "nodes/pg_list.h"

/* A boolean argument that may be left out. */
typedef enum Choice
{
	CHOICE_UNSET,
	CHOICE_FALSE,
	CHOICE_TRUE
} Choice;

extern void arg_require(FunctionCallInfo fcinfo, int number, const char *name);
extern char *arg_text(FunctionCallInfo fcinfo, int number);
extern char *arg_required_text(FunctionCallInfo fcinfo, int number, const char *name);
extern char *arg_label(FunctionCallInfo fcinfo, int number, const char *name);
extern List *arg_strings(FunctionCallInfo fcinfo, int number, const char *name);
extern Choice arg_choice(FunctionCallInfo fcinfo, int number);
extern bool arg_bool(FunctionCallInfo fcinfo, int number, bool fallback);

#endif
