/*
 * The server's side of the program dlt_parquet, which decodes pages with DuckDB.
 *
 * A program has a memory context, and ends with it.  That context hangs below its reader's, so a
 * file that is left half read takes the program with it.  DuckDB takes some 50 ms to start, so a
 * program that has finished a file is kept for the next, until the end of the transaction.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "format/file/place.h"
#include "format/parquet/program.h"
#include "format/parquet/wire.h"
#include "util/child.h"
#include "util/compat.h"

#define INSTALL_HINT                                                                               \
	"Install DuckDB's C library, and build dlt with it, as \"Parquet\" in docs/install.md says."

struct Program
{
	MemoryContext context;
	MemoryContextCallback cleanup;
	Child *child;
	const char *file_name; /* for errors */
	File input;
};

static Program *idle_program = NULL;

static void
forget(void *arg)
{
	Program *program = arg;

	if (idle_program == program)
		idle_program = NULL;
	FileClose(program->input);
}

/* The program is installed beside the server's own. */
static Program *
start_program(const char *file_name)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt Parquet program", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Program *program = palloc0(sizeof(Program));
	char *folder = pstrdup(my_exec_path);
	char *path;
	char ready;

	/* The file belongs to the context, and so to no resource owner. */
	program->context = context;
	program->input = OpenTemporaryFile(true);
	program->cleanup = (MemoryContextCallback){.func = forget, .arg = program};
	MemoryContextRegisterResetCallback(context, &program->cleanup);

	get_parent_directory(folder);
	path = psprintf("%s/" PARQUET_PROGRAM, folder);
	program->child = child_start((char *[]){path, NULL}, FileGetRawDesc(program->input));
	if (program->child == NULL)
		PLACE_ERROR((Place){file_name}, ERRCODE_FEATURE_NOT_SUPPORTED,
					"Parquet needs the program " PARQUET_PROGRAM ", which is not installed",
					errhint(INSTALL_HINT));
	if (child_read(program->child, &ready, 1) == 0)
		PLACE_ERROR((Place){file_name}, ERRCODE_EXTERNAL_ROUTINE_INVOCATION_EXCEPTION,
					"the program " PARQUET_PROGRAM " did not start",
					errdetail("%s", child_wait(program->child)), errhint(INSTALL_HINT));
	MemoryContextSwitchTo(previous);
	return program;
}

/* Get a program for reading a file.  It belongs to the current memory context until released. */
Program *
program_acquire(const char *file_name)
{
	Program *program = idle_program != NULL ? idle_program : start_program(file_name);

	idle_program = NULL;
	MemoryContextSetParent(program->context, CurrentMemoryContext);
	program->file_name = file_name;
	return program;
}

/* The program must have sent all its rows. */
void
program_release(Program *program)
{
	if (idle_program != NULL)
		MemoryContextDelete(idle_program->context);
	MemoryContextSetParent(program->context, TopTransactionContext);
	idle_program = program;
}

/* The temporary file that it reads. */
File
program_input(const Program *program)
{
	return program->input;
}

pg_noreturn static void
refuse_failure(const Program *program)
{
	const char *complaint;

	child_end_input(program->child);
	complaint = child_wait(program->child);
	PLACE_ERROR((Place){program->file_name}, ERRCODE_EXTERNAL_ROUTINE_EXCEPTION,
				"its pages could not be decoded",
				errdetail("The program " PARQUET_PROGRAM " ended: %s",
						  complaint != NULL ? complaint : "it gave no reason"),
				errhint("If the file is damaged, or has a codec or an encoding that DuckDB lacks, "
						"write it again.  Otherwise refresh again."));
}

/* Have it read its input, which the caller has filled. */
void
program_begin(Program *program)
{
	if (!child_write(program->child, "", 1))
		refuse_failure(program);
}

/* Replace the frame by the next, or return false at the end of the input. */
bool
program_read_frame(Program *program, StringInfo frame)
{
	uint32 length;

	if (child_read(program->child, &length, sizeof(length)) < sizeof(length))
		refuse_failure(program);
	if (length > MAX_FRAME_BYTES)
		elog(ERROR, PARQUET_PROGRAM " sent %u bytes at once for file \"%s\"", length,
			 program->file_name);
	resetStringInfo(frame);
	enlargeStringInfo(frame, (int) length);
	if (child_read(program->child, frame->data, length) < length)
		refuse_failure(program);
	frame->len = (int) length;
	return length > 0;
}
