/*
 * The columns that an Avro schema describes.
 */
#ifndef DLT_MESSAGE_COLUMNS_H
#define DLT_MESSAGE_COLUMNS_H

#include "format/message/message.h"

extern TupleDesc avro_columns(const RegisteredSchema *schema, const MessageOptions *options,
							  char **reader);

#endif
