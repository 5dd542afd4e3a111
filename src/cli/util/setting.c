/*
 * Names with values.
 */
#include "postgres_fe.h"

#include "cli/util/setting.h"

void
setting_add(Array *settings, const char *name, const char *value)
{
	Setting *setting = pg_malloc(sizeof(Setting));

	*setting = (Setting){name, value};
	array_add(settings, setting);
}

/* The last value that was given for a name, or NULL. */
const char *
setting_value(const Array *settings, const char *name)
{
	const char *value = NULL;

	array_each(Setting, setting, settings)
	{
		if (strcmp(setting->name, name) == 0)
			value = setting->value;
	}
	return value;
}
