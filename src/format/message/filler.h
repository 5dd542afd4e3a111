/*
 * Filling a row's own columns from the fields of a message.
 */
#ifndef DLT_FILLER_H
#define DLT_FILLER_H

#include "format/document/document.h"
#include "format/message/message.h"

typedef struct Filler Filler;

extern Filler *filler_create(const MessageOptions *options, Schemas *schemas, TupleTableSlot *row,
							 int width, const bool *is_wanted);
extern void filler_begin(Filler *self);

/* Each filler_put function returns NULL, or a phrase that says what is wrong. */
extern const char *filler_put_fields(Filler *self, const Document *document);
extern const char *filler_put_key(Filler *self, const Document *key, Slice bytes);
extern const char *filler_put_whole(Filler *self, const Document *document);
extern const char *filler_put_text(Filler *self, Slice text);
extern const char *filler_put_defaults(Filler *self, const SchemaType *row);
extern const char *filler_check_match(const Filler *self, const Document *value);

extern bool filler_is_given_by_key(const Filler *self, int column);
extern bool filler_is_marked_deleted(const Filler *self);
extern List *filler_unchanged(const Filler *self);

#endif
