/*
 * Which copy of a sink may write to its topics.
 */
#ifndef DLT_DEMUX_CLAIM_H
#define DLT_DEMUX_CLAIM_H

#include "catalog/dataset.h"
#include "catalog/sink.h"
#include "format/value/wire.h"

/* Who wrote a message, as seen by a sink. */
typedef enum Author
{
	AUTHOR_SELF,   /* this server, under the entry's own seq */
	AUTHOR_OTHER,  /* any writer that has to give way; or this server, under a raised seq */
	AUTHOR_SENIOR, /* a copy with the same claim, whose server was started earlier */
	AUTHOR_RIVAL   /* a sink with a later claim */
} Author;

extern void claim_adopt(Sink *sink);
extern bool claim_is_due(const Sink *sink);
extern char *claim_why_stopped(const Dataset *dataset, const Sink *sink);
extern void claim_prepare(Sink *sink);
extern void claim_settle(Sink *sink);
extern Slice claim_header(const Sink *sink, bool is_raised);
extern Author claim_judge(Sink *sink, Slice header);

#endif
