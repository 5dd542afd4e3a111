/*
 * Calling a type's input function, when the text may not fit.
 */
#ifndef DLT_FORMAT_VALUE_INPUT_H
#define DLT_FORMAT_VALUE_INPUT_H

#include "fmgr.h"

typedef struct TypeInput
{
	FmgrInfo function;
	Oid parameter;
	int32 typmod;
	bool only_computes;
} TypeInput;

extern void input_init(TypeInput *input, Oid type, int32 typmod);
extern bool input_try(TypeInput *input, char *text, Datum *value);

#endif
