/*
 * JSON as the format of messages.
 */
#ifndef DLT_FORMAT_JSON_MESSAGE_H
#define DLT_FORMAT_JSON_MESSAGE_H

#include "format/document/routine.h"

extern const MessageFormatRoutine json_messages;

#endif
