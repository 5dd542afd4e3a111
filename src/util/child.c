/*
 * Running another program, whose faults and threads are thus kept out of the server.
 *
 * The program's standard input and output are one socket, and every wait for it can be cancelled.
 * It gets an empty environment.  It never outlives the memory context in which it was started.
 */
#include "postgres.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

#include "util/child.h"

#define MAX_COMPLAINT 1000

struct Child
{
	MemoryContextCallback cleanup;
	pid_t pid;		/* 0 once it has been reaped */
	int socket;		/* our end */
	int complaints; /* its standard error: a file in memory, which never blocks it */
};

static void
release(void *arg)
{
	Child *child = arg;

	if (child->pid > 0)
	{
		(void) kill(child->pid, SIGKILL);
		while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
			;
	}
	if (child->socket >= 0)
		close(child->socket);
	if (child->complaints >= 0)
		close(child->complaints);
}

/* Return 0, or the reason for failure as an errno. */
static int
spawn(Child *child, char *const *arguments, int socket, int descriptor)
{
	char *const environment[] = {NULL};
	posix_spawn_file_actions_t actions;
	int error = posix_spawn_file_actions_init(&actions);

	if (error != 0)
		return error;
	error = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
	if (error == 0)
		error = posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
	if (error == 0)
		error = posix_spawn_file_actions_adddup2(&actions, child->complaints, STDERR_FILENO);
	if (error == 0 && descriptor >= 0)
		error = posix_spawn_file_actions_adddup2(&actions, descriptor, CHILD_DESCRIPTOR);
	if (error == 0)
		error = posix_spawnp(&child->pid, arguments[0], &actions, NULL, arguments, environment);
	(void) posix_spawn_file_actions_destroy(&actions);
	return error;
}

/*
 * Start the program arguments[0], which is looked for in the server's PATH if it has no slash.
 * Return NULL if there is no such program.  The descriptor may be -1.
 */
Child *
child_start(char *const *arguments, int descriptor)
{
	Child *child = palloc(sizeof(Child));
	int ends[2];
	int error;

	*child = (Child){.cleanup = {.func = release, .arg = child}, .socket = -1, .complaints = -1};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &child->cleanup);

	child->complaints = memfd_create("complaints", MFD_CLOEXEC);
	if (child->complaints < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		error = errno;
	else
	{
		child->socket = ends[0];
		error = spawn(child, arguments, ends[1], descriptor);
		close(ends[1]);
	}
	if (error == 0)
		return child;

	child->pid = 0;
	errno = error;
	if (error != ENOENT)
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not start program \"%s\": %m", arguments[0]));
	return NULL;
}

/*
 * Have the program fail, without a core file, if it takes more address space or time than this.
 * Setting a limit fails only if a lower one holds, or if the program has ended.
 */
void
child_limit(Child *child, int megabytes, int cpu_seconds)
{
	rlim_t bytes = (rlim_t) megabytes * 1024 * 1024;

	(void) prlimit(child->pid, RLIMIT_AS, &(struct rlimit){bytes, bytes}, NULL);
	(void) prlimit(child->pid, RLIMIT_CPU, &(struct rlimit){cpu_seconds, cpu_seconds}, NULL);
	(void) prlimit(child->pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
}

static void
wait_for(const Child *child, int event, long timeout_ms)
{
	(void) WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | event, child->socket,
							 timeout_ms, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* Write all the data to the program, or return false if it has stopped reading. */
bool
child_write(Child *child, const void *data, size_t size)
{
	const char *next = data;

	while (size > 0)
	{
		ssize_t sent = send(child->socket, next, size, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent >= 0)
		{
			next += sent;
			size -= sent;
		}
		else if (errno == EAGAIN || errno == EINTR)
			wait_for(child, WL_SOCKET_WRITEABLE, -1);
		else
			return false;
	}
	return true;
}

void
child_end_input(Child *child)
{
	(void) shutdown(child->socket, SHUT_WR);
}

/* Read the program's output.  Return fewer bytes than were asked for only at its end. */
size_t
child_read(Child *child, void *buffer, size_t size)
{
	size_t length = 0;

	while (length < size)
	{
		ssize_t got = recv(child->socket, (char *) buffer + length, size - length, MSG_DONTWAIT);

		if (got > 0)
			length += got;
		else if (got < 0 && (errno == EAGAIN || errno == EINTR))
			wait_for(child, WL_SOCKET_READABLE, -1);
		else
			break;
	}
	return length;
}

/*
 * Wait for a program whose output has ended.  Return NULL if it succeeded, and else the start of
 * what it wrote to its standard error, in ASCII, or failing that how it ended.
 */
char *
child_wait(Child *child)
{
	char *complaint = palloc0(MAX_COMPLAINT + 1);
	ssize_t length;
	int status;
	pid_t ended;

	Assert(child->pid > 0);
	while ((ended = waitpid(child->pid, &status, WNOHANG)) == 0)
		wait_for(child, WL_TIMEOUT, 1);
	child->pid = 0;
	if (ended < 0)
		elog(ERROR, "could not wait for a child process: %m");
	if (status == 0)
		return NULL;

	length = pread(child->complaints, complaint, MAX_COMPLAINT, 0);
	while (length > 0 && complaint[length - 1] == '\n')
		complaint[--length] = '\0';
	if (length <= 0 || WIFSIGNALED(status))
		return wait_result_to_str(status);
	for (ssize_t i = 0; i < length; i++)
	{
		if (complaint[i] == '\n')
			complaint[i] = ' ';
		else if (complaint[i] < ' ' || complaint[i] > '~')
			complaint[i] = '?';
	}
	return complaint;
}
