/*
 * What pgdlt tells its user, as text or as one JSON object, and how it ends.
 */
#ifndef PGDLT_OUTPUT_H
#define PGDLT_OUTPUT_H

#include "lib/stringinfo.h"

#include "cli/util/array.h"

#define EXIT_USAGE 2

typedef enum Colour
{
	COLOUR_NONE = 0,
	COLOUR_BOLD = 1,
	COLOUR_FAINT = 2,
	COLOUR_RED = 31,
	COLOUR_GREEN = 32,
	COLOUR_YELLOW = 33
} Colour;

/* All but the message may be NULL or 0. */
typedef struct Problem
{
	const char *message;
	const char *detail;
	const char *hint;
	const char *sqlstate;
	const char *file;
	int line;
	int column;
	const char *context;
	const char *schema; /* these two are of the object that the server blames, unquoted */
	const char *table;
	int script_position; /* in characters from 1, for an error in a script; or 0 */
} Problem;

extern void output_start(bool as_json);
extern void output_finish(int status) __attribute__((noreturn));

extern const char *paint(Colour colour, const char *text);
extern const char *printable(const char *text);
extern const char *plural(int count, const char *noun);
extern void say(const char *format, ...) pg_attribute_printf(1, 2);
extern void warn(const char *level, const char *message, const char *hint);
extern void progress_show(int done, int total, const char *label);

extern char *json_string(const char *text);
extern char *json_strings(const Array *texts);
extern void json_set(const char *key, const char *json);

extern void problem_print(const Problem *problem);
extern void fail_with(int status, const Problem *problem) __attribute__((noreturn));
extern void fail(int status, const char *hint, const char *format, ...) pg_attribute_printf(3, 4)
	__attribute__((noreturn));

#endif
