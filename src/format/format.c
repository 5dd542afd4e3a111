/*
 * Looking up formats.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "format/format.h"
#include "util/compat.h"

bool
format_is_for_files(const FormatRoutine *format)
{
	return format->open != NULL;
}

/* NULL if there is no such format. */
const FormatRoutine *
format_by_name(const char *name)
{
	for (int i = 0; all_formats[i] != NULL; i++)
	{
		if (pg_strcasecmp(all_formats[i]->name, name) == 0)
			return all_formats[i];
	}
	return NULL;
}

static bool
ends_with(const char *name, size_t length, const char *suffix)
{
	size_t size = strlen(suffix);

	return length >= size && pg_strncasecmp(name + length - size, suffix, size) == 0;
}

/* NULL if the file's name tells of no format. */
const FormatRoutine *
format_by_extension(const char *file)
{
	size_t length = strlen(file);

	if (ends_with(file, length, ".gz"))
		length -= strlen(".gz");
	for (int i = 0; all_formats[i] != NULL; i++)
	{
		const FormatRoutine *format = all_formats[i];

		for (size_t j = 0; j < lengthof(format->extensions) && format->extensions[j] != NULL; j++)
		{
			if (ends_with(file, length, format->extensions[j]))
				return format;
		}
	}
	return NULL;
}

/* The formats that pass the filter, for a hint: 'a', 'b' or 'c'. */
char *
format_list_names(FormatFilter filter)
{
	List *formats = NIL;
	StringInfoData names;

	for (int i = 0; all_formats[i] != NULL; i++)
	{
		if (filter(all_formats[i]))
			formats = lappend(formats, unconstify(FormatRoutine *, all_formats[i]));
	}
	initStringInfo(&names);
	foreach_ptr(FormatRoutine, format, formats)
	{
		if (names.len > 0)
			appendStringInfoString(&names, format == llast(formats) ? " or " : ", ");
		appendStringInfo(&names, "'%s'", format->name);
	}
	return names.data;
}
