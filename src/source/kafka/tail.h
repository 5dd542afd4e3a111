/*
 * Reading the last messages of topics, for their schemas.
 */
#ifndef DLT_SOURCE_KAFKA_TAIL_H
#define DLT_SOURCE_KAFKA_TAIL_H

#include "format/message/survey.h"
#include "kafka/server.h"
#include "source/message/call.h"

extern Inferred tail_find_columns(const KafkaCall *call, const KafkaServer *server);

#endif
