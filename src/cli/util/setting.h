/*
 * Names with values.
 */
#ifndef PGDLT_SETTING_H
#define PGDLT_SETTING_H

#include "cli/util/array.h"

typedef struct Setting
{
	const char *name;
	const char *value;
} Setting;

extern void setting_add(Array *settings, const char *name, const char *value);
extern const char *setting_value(const Array *settings, const char *name);

#endif
