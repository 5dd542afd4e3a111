/*
 * Keeping fields that no column takes, as jsonb.
 */
#ifndef DLT_RESCUE_H
#define DLT_RESCUE_H

#include "nodes/pg_list.h"

#include "format/value/input.h"
#include "format/value/record.h"

typedef struct Rescue
{
	List *pairs; /* of JsonbPair */
	TypeInput input;
} Rescue;

extern void rescue_init(Rescue *rescue);
extern void rescue_add(Rescue *rescue, const char *name, const Field *field);
extern Datum rescue_finish(Rescue *rescue, bool *is_null);
extern char *text_without_zeros(const char *text, int length);

#endif
