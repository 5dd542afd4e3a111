/*
 * Errors: placing them in the user's text, and surviving the ones that data can cause.
 */
#ifndef DLT_ERRORS_H
#define DLT_ERRORS_H

/* Between begin and end, an error position is one in the user's text. */
typedef struct UserText
{
	const char *text;
	int prefix; /* how many characters we put before it */
	ErrorContextCallback callback;
} UserText;

extern void user_text_begin(UserText *state, const char *text, const char *prefix);
extern void user_text_end(const UserText *state);

extern char *foreign_text(const char *text);

extern ErrorData *attempt_anything(void (*work)(void *), void *arg);
extern ErrorData *attempt_unless_interrupted(void (*work)(void *), void *arg);
extern ErrorData *attempt(void (*work)(void *), void *arg);

#endif
