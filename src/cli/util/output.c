/*
 * What pgdlt tells its user, as text or as one JSON object, and how it ends.
 *
 * Results go to standard output, and problems and progress to standard error.  With --json,
 * standard output gets nothing but the object, which is printed at the end, also after a failure.
 */
#include "postgres_fe.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "mb/pg_wchar.h"

#include "cli/util/output.h"
#include "cli/util/text.h"

#define BAR_WIDTH 24

static bool is_json = false;
static Array json_members;
static bool shows_progress = false;

static bool
is_terminal(FILE *stream)
{
	return isatty(fileno(stream)) && !text_equal(getenv("TERM"), "dumb");
}

static const char *
paint_for(FILE *stream, Colour colour, const char *text)
{
	const char *refusal = getenv("NO_COLOR");
	const char *choice = getenv("PG_COLOR");
	bool is_wanted =
		text_equal(choice, "always") ||
		(is_terminal(stream) && !text_equal(choice, "never") && !(refusal && *refusal != '\0'));

	return is_wanted && colour != COLOUR_NONE ? psprintf("\033[%dm%s\033[0m", colour, text) : text;
}

const char *
paint(Colour colour, const char *text)
{
	return paint_for(stdout, colour, text);
}

/* Names and messages can hold anything, and must not drive the terminal. */
const char *
printable(const char *text)
{
	char *copy = pg_strdup(text);

	for (char *c = copy; *c != '\0'; c++)
		*c = iscntrl((uint8) *c) && *c != '\n' && *c != '\t' ? '?' : *c;
	return copy;
}

const char *
plural(int count, const char *noun)
{
	return psprintf("%d %s%s", count, noun, count == 1 ? "" : "s");
}

void
output_start(bool as_json)
{
	is_json = as_json;
	(void) setvbuf(stdout, NULL, PG_IOLBF, 0);
}

static void
progress_clear(void)
{
	if (shows_progress)
		fprintf(stderr, "\r\033[K");
	shows_progress = false;
}

/* Draw the bar, which stays until anything else is printed. */
void
progress_show(int done, int total, const char *label)
{
	struct winsize size = {0};
	char bar[BAR_WIDTH + 1] = {0};
	char *line;
	int length;

	if (is_json || !is_terminal(stderr))
		return;
	for (int i = 0; i < BAR_WIDTH; i++)
		bar[i] = i * total < done * BAR_WIDTH ? '#' : '.';
	line = psprintf("[%s] %d/%d %s", bar, done, total, printable(label));
	(void) ioctl(fileno(stderr), TIOCGWINSZ, &size);
	length = (int) strnlen(line, (size.ws_col > 0 ? size.ws_col : 80) - 1);
	fprintf(stderr, "\r%.*s\033[K", pg_encoding_verifymbstr(PG_UTF8, line, length), line);
	shows_progress = true;
}

/* Print a line, unless JSON is wanted. */
void
say(const char *format, ...)
{
	va_list arguments;

	if (is_json)
		return;
	progress_clear();
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	printf("\n");
}

static void
print_labelled(Colour colour, const char *label, const char *text)
{
	progress_clear();
	if (text != NULL)
		fprintf(stderr, "pgdlt: %s %s\n", paint_for(stderr, colour, psprintf("%s:", label)),
				printable(text));
}

void
warn(const char *level, const char *message, const char *hint)
{
	print_labelled(COLOUR_YELLOW, level, message);
	print_labelled(COLOUR_BOLD, "hint", hint);
}

/* The text may be NULL.  Bytes that are not UTF-8, as in a file's name, are replaced. */
char *
json_string(const char *text)
{
	StringInfoData json;

	if (text == NULL)
		return "null";
	initStringInfo(&json);
	appendStringInfoChar(&json, '"');
	for (int length; *text != '\0'; text += Max(length, 1))
	{
		length = pg_encoding_verifymbchar(PG_UTF8, text, (int) strnlen(text, 4));
		if (length < 0)
			appendStringInfoString(&json, "\\ufffd");
		else if (*text == '"' || *text == '\\' || *text == '\n')
			appendStringInfo(&json, "\\%c", *text == '\n' ? 'n' : *text);
		else if ((uint8) *text < ' ')
			appendStringInfo(&json, "\\u%04x", *text);
		else
			appendBinaryStringInfo(&json, text, length);
	}
	appendStringInfoChar(&json, '"');
	return json.data;
}

char *
json_strings(const Array *texts)
{
	Array strings = {0};

	array_each(char, text, texts)
		array_add(&strings, json_string(text));
	return psprintf("[%s]", texts_join(&strings, ", "));
}

/* Add a member to the object that --json prints. */
void
json_set(const char *key, const char *json)
{
	array_add(&json_members, psprintf(",\n  \"%s\": %s", key, json));
}

void
output_finish(int status)
{
	progress_clear();
	if (is_json)
		printf("{\n  \"ok\": %s%s\n}\n", status == EXIT_SUCCESS ? "true" : "false",
			   texts_join(&json_members, ""));
	if (fflush(stdout) != 0 || ferror(stdout))
	{
		print_labelled(COLOUR_RED, "error", "could not write to standard output");
		status = EXIT_FAILURE;
	}
	exit(status);
}

void
problem_print(const Problem *problem)
{
	print_labelled(COLOUR_RED, "error",
				   problem->file ? psprintf("%s:%d:%d: %s", problem->file, problem->line,
											problem->column, problem->message) :
								   problem->message);
	print_labelled(COLOUR_BOLD, "detail", problem->detail);
	print_labelled(COLOUR_BOLD, "hint", problem->hint);
}

void
fail_with(int status, const Problem *problem)
{
	problem_print(problem);
	json_set("error", psprintf("{\"message\": %s, \"detail\": %s, \"hint\": %s, \"sqlstate\": %s, "
							   "\"file\": %s, \"line\": %s, \"column\": %s}",
							   json_string(problem->message), json_string(problem->detail),
							   json_string(problem->hint), json_string(problem->sqlstate),
							   json_string(problem->file),
							   problem->file ? psprintf("%d", problem->line) : "null",
							   problem->file ? psprintf("%d", problem->column) : "null"));
	output_finish(status);
}

/* The hint may be NULL.  The format may use %m. */
void
fail(int status, const char *hint, const char *format, ...)
{
	char message[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	fail_with(status, &(Problem){.message = message, .hint = hint});
}
