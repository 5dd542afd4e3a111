/*
 * Text that is made from a script, and knows where in it each byte came from.
 */
#ifndef DLT_SCRIPT_TEXT_H
#define DLT_SCRIPT_TEXT_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef struct Text
{
	StringInfoData bytes;
	int *origins; /* for each byte and for the end, an offset in the script */
	int room;
} Text;

/* What an error is to be blamed on. */
typedef struct Blame
{
	const char *script;
	int offset;	 /* unless the error has a position in one of the texts */
	List *texts; /* that the server has been given */
} Blame;

extern Text *text_create(void);
extern void text_add(Text *text, const char *bytes, int origin);
extern void text_copy(Text *text, const Text *from, int start, int end);
extern Text *text_expand(Blame *blame, Jsonb *variables);

extern int blame_offset(const Blame *blame, const ErrorData *error);
extern void blame_place(const Blame *blame, int offset, ErrorData *error);

#endif
