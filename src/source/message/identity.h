/*
 * Whether a target's keys tell rows apart as the keys of its messages do.
 */
#ifndef DLT_SOURCE_MESSAGE_IDENTITY_H
#define DLT_SOURCE_MESSAGE_IDENTITY_H

#include "source/message/keys.h"
#include "source/message/way.h"

/* In these, keys has the positions in the query's result of the target's keys. */
extern int identity_find_unknown_key(const MessageStream *stream, const Bitmapset *keys);
extern void identity_refuse_bare_key(const MessageStream *stream, const Bitmapset *keys,
									 const char *target);
extern Bitmapset *identity_columns(const Way *way, const Bitmapset *keys, MessageKey key);
extern bool identity_is_same(const Way *way, const Bitmapset *keys, MessageKey key);
extern void identity_check(const Way *way, const Bitmapset *keys, MessageKey key, bool has_sequence,
						   const char *target);

#endif
