/*
 * Finding columns from the schemas that some messages name or carry.
 */
#ifndef DLT_FORMAT_MESSAGE_SURVEY_H
#define DLT_FORMAT_MESSAGE_SURVEY_H

#include "format/message/columns.h"

typedef struct Survey Survey;

extern Survey *survey_create(const MessageOptions *options, SchemaFinder finder, void *arg);
extern void survey_add(Survey *self, const Message *message);
extern bool survey_has_found(const Survey *self);
extern Inferred survey_result(Survey *self);

#endif
