/*
 * Running Graphviz.
 *
 * dot reads and writes nameless temporary files, so neither side can wait for the other.
 */
#include "postgres_fe.h"

#include <math.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/string.h"

#include "cli/report/dot.h"
#include "cli/util/output.h"
#include "cli/util/text.h"

#define POINTS_PER_INCH 72
#define INSTALL_HINT "Install Graphviz, as with \"apt install graphviz\", and have dot on PATH."
#define CHECK_HINT "Check that Graphviz works: echo 'digraph { a -> b }' | dot -Tplain"

extern char **environ;

static FILE *
temporary_file(const char *content)
{
	FILE *file = tmpfile();

	if (file == NULL || fputs(content, file) == EOF || fseek(file, 0, SEEK_SET) != 0)
		fail(EXIT_FAILURE, NULL, "could not write a temporary file: %m");
	return file;
}

/* Return the status that waitpid() gives. */
static int
run(FILE *input, FILE *output, FILE *messages)
{
	char *arguments[] = {"dot", "-Tplain", NULL};
	posix_spawn_file_actions_t actions;
	pid_t pid;
	int status;

	if ((errno = posix_spawn_file_actions_init(&actions)) != 0 ||
		(errno = posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO)) != 0 ||
		(errno = posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO)) != 0 ||
		(errno = posix_spawn_file_actions_adddup2(&actions, fileno(messages), STDERR_FILENO)) !=
			0 ||
		(errno = posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ)) != 0)
		fail(EXIT_FAILURE, INSTALL_HINT, "could not run Graphviz's \"dot\": %m");
	(void) posix_spawn_file_actions_destroy(&actions);
	while (waitpid(pid, &status, 0) < 0)
	{
		if (errno != EINTR)
			fail(EXIT_FAILURE, NULL, "could not wait for Graphviz's \"dot\": %m");
	}
	return status;
}

static void
fail_to_place(const char *reason, FILE *messages)
{
	char detail[1024] = {0};

	rewind(messages);
	detail[fread(detail, 1, sizeof(detail) - 1, messages)] = '\0';
	fail_with(EXIT_FAILURE,
			  &(Problem){.message = psprintf("could not lay out the graph: \"dot\" %s", reason),
						 .detail = pg_strip_crlf(detail) > 0 ? detail : NULL,
						 .hint = CHECK_HINT});
}

/* A node's line is "node NAME X Y ...", in inches, with y growing upwards. */
static void
read_places(FILE *output, int count, double *y)
{
	StringInfoData line;

	initStringInfo(&line);
	rewind(output);
	while (pg_get_line_buf(output, &line))
	{
		char *rest;
		long number;

		if (!text_starts_with(line.data, "node n"))
			continue;
		number = strtol(line.data + strlen("node n"), &rest, 10);
		(void) strtod(rest, &rest);
		if (number >= 0 && number < count)
			y[number] = -strtod(rest, NULL) * POINTS_PER_INCH;
	}
}

/* Lay out a graph with nodes n0, n1 and so on, and give how far down the middle of each is. */
void
dot_place(const char *graph, int count, double *y)
{
	FILE *input = temporary_file(graph);
	FILE *output = temporary_file("");
	FILE *messages = temporary_file("");
	int status = run(input, output, messages);

	if (WIFSIGNALED(status))
		fail_to_place(psprintf("was ended by signal %d", WTERMSIG(status)), messages);
	if (WEXITSTATUS(status) != 0)
		fail_to_place(psprintf("exited with status %d", WEXITSTATUS(status)), messages);
	for (int i = 0; i < count; i++)
		y[i] = NAN;
	read_places(output, count, y);
	for (int i = 0; i < count; i++)
	{
		if (!isfinite(y[i]))
			fail_to_place("did not place every node", messages);
	}
	(void) fclose(input);
	(void) fclose(output);
	(void) fclose(messages);
}
