/*
 * Looking up the formats of messages.
 */
#include "postgres.h"

#include "format/document/routine.h"
#include "util/names.h"

bool
format_is_for_messages(const FormatRoutine *format)
{
	return format->message != NULL;
}

bool
format_has_message_fields(const FormatRoutine *format)
{
	return message_format_has_fields(format->message);
}

bool
format_is_for_sinks(const FormatRoutine *format)
{
	return format->message != NULL && format->message->write != NULL;
}

/* NULL if messages have no such format. */
const MessageFormatRoutine *
message_format_by_name(const char *name)
{
	const FormatRoutine *format = format_by_name(name);

	return format ? format->message : NULL;
}

/* NULL if no format reads the registry's schemas of this type. */
const MessageFormatRoutine *
message_format_by_schema_type(const char *schema_type)
{
	for (int i = 0; all_formats[i] != NULL; i++)
	{
		const MessageFormatRoutine *format = all_formats[i]->message;

		if (format != NULL && string_equal(format->schema_type, schema_type))
			return format;
	}
	return NULL;
}

const char *
message_format_name(const MessageFormatRoutine *format)
{
	for (int i = 0; all_formats[i] != NULL; i++)
	{
		if (all_formats[i]->message == format)
			return all_formats[i]->name;
	}
	elog(ERROR, "format %s is not in the list of formats", format->title);
}
