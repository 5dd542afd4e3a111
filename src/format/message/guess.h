/*
 * Reading a value of Debezium's that has no schema, by the type of its column.
 */
#ifndef DLT_GUESS_H
#define DLT_GUESS_H

#include "format/convert.h"
#include "format/message/message.h"

extern const char *guess_field(const Converter *column, const MessageOptions *options,
							   Field *field);

#endif
