/*
 * The columns that a registered schema describes.
 */
#ifndef DLT_MESSAGE_COLUMNS_H
#define DLT_MESSAGE_COLUMNS_H

#include "format/message/message.h"

extern TupleDesc columns_of_schema(const RegisteredSchema *schema, const MessageOptions *options,
								   char **reader);

#endif
