/*
 * Telling Kafka how far this database's flows have read.
 */
#ifndef DLT_SOURCE_KAFKA_REPORTER_H
#define DLT_SOURCE_KAFKA_REPORTER_H

#include "source/kafka/bookmark.h"

extern void reporter_note_bookmark(const Bookmark *bookmark, bool is_continuous);

#endif
