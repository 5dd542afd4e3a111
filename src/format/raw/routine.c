/*
 * The formats of messages that have no fields: text in UTF-8, and bytes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "format/document/routine.h"

static const MessageFormatRoutine text_messages = {.title = "text", .value_type = TEXTOID};
static const MessageFormatRoutine bytes_messages = {.title = "bytes", .value_type = BYTEAOID};

/* The server has a function named text_format. */
extern const FormatRoutine raw_text_format;
extern const FormatRoutine raw_bytes_format;

const FormatRoutine raw_text_format = {.name = "text", .message = &text_messages};
const FormatRoutine raw_bytes_format = {.name = "bytes", .message = &bytes_messages};
