/*
 * What a query makes of the values that Debezium leaves out of an update.
 */
#ifndef DLT_SOURCE_MESSAGE_UNCHANGED_H
#define DLT_SOURCE_MESSAGE_UNCHANGED_H

#include "source/message/way.h"

extern Bitmapset *unchanged_columns(const MessageStream *stream, Datum names);
extern bool unchanged_is_tested(const Way *way, const Bitmapset *unchanged, const char *target);
extern void unchanged_refuse_test(const Way *way, const Bitmapset *unchanged, const char *target);
extern bool unchanged_can_be_kept(const Way *way, const Bitmapset *unchanged,
								  const Bitmapset *outputs);
extern Bitmapset *unchanged_outputs(List *ways, const Bitmapset *unchanged, const Bitmapset *needed,
									const char *target);

#endif
