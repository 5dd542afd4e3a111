/*
 * Finding a message's record type, and whether it is the one that the option record asks for.
 */
#ifndef DLT_RECORDTYPE_H
#define DLT_RECORDTYPE_H

#include "format/document/document.h"
#include "format/message/message.h"

/* A change event whose type is known.  The tombstone that follows a delete may not say its own. */
typedef struct TypedEvent
{
	int32 partition;
	int64 offset;
	uint32 key_hash;
	char name[3 * NAMEDATALEN]; /* empty if there has been none */
} TypedEvent;

typedef struct RecordType
{
	const MessageOptions *options;
	bool is_wanted; /* by the option record, or for the column _record */
	TypedEvent last_event;

	/* Of the message. */
	const char *name; /* or NULL */
	bool is_other;
} RecordType;

extern const char *record_type_begin(RecordType *self, const Message *message);
extern void record_type_try(RecordType *self, const char *schema_name);
extern void record_type_try_key(RecordType *self, const Message *message, const Document *key);
extern void record_type_try_event(RecordType *self, const Message *message, const Document *event);

/* Is it wanted, and not found so far? */
static inline bool
record_type_is_needed(const RecordType *self)
{
	return self->is_wanted && self->name == NULL;
}

/* Does the option record ask for a type, while the message has shown none? */
static inline bool
record_type_is_missing(const RecordType *self)
{
	return self->options->record != NULL && self->name == NULL;
}

#endif
