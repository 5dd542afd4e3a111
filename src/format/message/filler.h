/*
 * Filling a row's own columns from the fields of a message.
 */
#ifndef DLT_FILLER_H
#define DLT_FILLER_H

#include "format/document/document.h"
#include "format/message/message.h"

typedef struct Filler Filler;

/* A field of a value that no column takes, or that may not have fitted its column. */
typedef struct Stray
{
	const char *name;		  /* NULL if it has a column and no schema */
	int column;				  /* or -1 */
	const SchemaType *record; /* these two are NULL if no schema describes it */
	const SchemaField *member;
	Field value; /* only if none does */
} Stray;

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
extern void filler_list_strays(Filler *self, bool is_on);
extern List *filler_take_strays(Filler *self);

extern bool filler_is_marked_deleted(const Filler *self);
extern List *filler_unchanged(const Filler *self);

#endif
