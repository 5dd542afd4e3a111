/*
 * Having protoc compile a schema.
 *
 * Protobuf's parser is in C++, so it runs as a program of its own, with limits on its memory and
 * time.  It reads and writes only the server's temporary files, which are removed after an error or
 * a crash like any others.  No text of a user's is among its arguments; see imports.c.
 *
 * A schema is at fault only if protoc refuses it while it does compile a schema of ours.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "format/protobuf/imports.h"
#include "format/protobuf/protoc.h"
#include "format/value/bounds.h"
#include "util/child.h"
#include "util/compat.h"

#define MAX_MEMORY_MB 1024
#define MAX_CPU_SECONDS 20
#define MAX_DESCRIPTORS_MB 16

#define MAX_CACHED 500
#define MAX_CACHED_MB 8

/* It has protoc look for its own files as well. */
#define SOUND_SCHEMA "syntax = 'proto3'; import 'google/protobuf/descriptor.proto';"

#define INSTALL_HINT                                                                               \
	"Install protoc and its .proto files in the server's PATH.  On Debian and Ubuntu, these are "  \
	"the packages protobuf-compiler and libprotobuf-dev."

/* Decoders last for one refresh, so what protoc gave is kept for the life of the process. */
typedef struct Compiled
{
	Slice source; /* the contents of all files */
	Slice descriptors;
} Compiled;

static MemoryContext cache_context;
static List *cache;

static File
write_file(StringInfo contents)
{
	File file = OpenTemporaryFile(false);

	if (contents->len > 0 && FileWrite(file, contents->data, contents->len, 0,
									   WAIT_EVENT_BUFFILE_WRITE) != contents->len)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(file)));
	return file;
}

static const char *
read_output(File file, Slice *descriptors)
{
	off_t size = FileSize(file);
	char *data;

	if (size > MEGABYTES(MAX_DESCRIPTORS_MB))
		return psprintf("it compiles to more than the limit of %d MB", MAX_DESCRIPTORS_MB);
	data = palloc(Max(size, 0));
	if (size < 0 || FileRead(file, data, (int) size, 0, WAIT_EVENT_BUFFILE_READ) != size)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", FilePathName(file)));
	*descriptors = (Slice){data, (int) size};
	return NULL;
}

/* Run protoc, and return its complaint or NULL. */
static const char *
run_program(List *arguments)
{
	char **array = palloc0(sizeof(char *) * (list_length(arguments) + 1));
	Child *child;
	char unused;

	foreach_ptr(char, argument, arguments)
		array[foreach_current_index(argument)] = argument;
	if ((child = child_start(array, -1)) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot read Protobuf without the program protoc"), errhint(INSTALL_HINT));
	child_limit(child, MAX_MEMORY_MB, MAX_CPU_SECONDS);
	child_end_input(child);
	while (child_read(child, &unused, 1) > 0)
		;
	return child_wait(child);
}

/* Compile the files once.  Set the descriptors and return NULL, or return a complaint. */
static const char *
compile_files(List *files, Slice *descriptors)
{
	File output = OpenTemporaryFile(false);
	List *opened = list_make1_int(output);
	List *arguments = list_make4("protoc", "--include_imports", ROOT_FILE,
								 psprintf("--descriptor_set_out=%s", FilePathName(output)));
	StringInfoData set;
	const char *complaint;

	/* Without any path, protoc would not look for its own files either. */
	arguments = lappend(arguments, psprintf("--proto_path=dlt-output=%s", FilePathName(output)));
	initStringInfo(&set);
	foreach_ptr(ProtoFile, file, files)
	{
		if (file->is_descriptor)
		{
			appendBinaryStringInfo(&set, file->contents.data, file->contents.len);
			continue;
		}
		opened = lappend_int(opened, write_file(&file->contents));
		arguments = lappend(arguments, psprintf("--proto_path=%s=%s", file->safe_name,
												FilePathName(llast_int(opened))));
	}
	opened = lappend_int(opened, write_file(&set));
	arguments =
		lappend(arguments, psprintf("--descriptor_set_in=%s", FilePathName(llast_int(opened))));

	if ((complaint = run_program(arguments)) == NULL)
		complaint = read_output(output, descriptors);
	for (int i = 0; i < list_length(opened); i++)
		FileClose(list_nth_int(opened, i));
	return complaint;
}

/* Raise an error unless protoc works. */
static void
check_installation(void)
{
	const char *complaint;
	Slice unused;
	List *files;

	(void) imports_gather(&(RegisteredSchema){.text = SOUND_SCHEMA}, &files);
	if ((complaint = compile_files(files, &unused)) != NULL)
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("could not use the program protoc to read Protobuf"),
				errdetail("It failed with: %s", complaint), errhint(INSTALL_HINT));
}

/* Put the names that the user knows back in a complaint. */
static const char *
with_real_names(const char *complaint, List *files)
{
	Datum result = CStringGetTextDatum(complaint);

	foreach_ptr(ProtoFile, file, files)
	{
		const char *name = file->name ? imports_printable(file->name) : "schema";

		result = DirectFunctionCall3Coll(replace_text, C_COLLATION_OID, result,
										 CStringGetTextDatum(file->safe_name),
										 CStringGetTextDatum(name));
	}
	return TextDatumGetCString(result);
}

static Slice
copy_slice(Slice bytes)
{
	return (Slice){memcpy(palloc(bytes.length), bytes.data, bytes.length), bytes.length};
}

static const Compiled *
recall(Slice source)
{
	foreach_ptr(Compiled, compiled, cache)
	{
		if (compiled->source.length == source.length &&
			memcmp(compiled->source.data, source.data, source.length) == 0)
			return compiled;
	}
	return NULL;
}

static void
remember(Slice source, Slice descriptors)
{
	MemoryContext callers;
	Compiled *compiled;

	if (cache_context == NULL)
		cache_context = AllocSetContextCreate(TopMemoryContext, "dlt protoc", ALLOCSET_SMALL_SIZES);
	if (list_length(cache) == MAX_CACHED ||
		MemoryContextMemAllocated(cache_context, false) > MEGABYTES(MAX_CACHED_MB))
	{
		cache = NIL;
		MemoryContextReset(cache_context);
	}
	callers = MemoryContextSwitchTo(cache_context);
	compiled = palloc(sizeof(Compiled));
	*compiled = (Compiled){copy_slice(source), copy_slice(descriptors)};
	cache = lappend(cache, compiled);
	MemoryContextSwitchTo(callers);
}

/*
 * Set the FileDescriptorSet of the schema and all that it imports, or return a phrase that says
 * what is wrong with it.  Call in a short-lived memory context, whose reset releases what is left
 * of the program.  The result lasts as long as that does, or until the next call.
 */
const char *
protoc_compile(const RegisteredSchema *schema, Slice *descriptors)
{
	List *files;
	const char *fault = imports_gather(schema, &files);
	const Compiled *compiled;
	StringInfoData source;

	if (fault != NULL)
		return fault;
	initStringInfo(&source);
	foreach_ptr(ProtoFile, file, files)
	{
		appendStringInfo(&source, "%d %d ", file->is_descriptor, file->contents.len);
		appendBinaryStringInfo(&source, file->contents.data, file->contents.len);
	}
	if ((compiled = recall((Slice){source.data, source.len})) != NULL)
	{
		*descriptors = compiled->descriptors;
		return NULL;
	}

	/* The first failure may have come from outside, as when the program is killed. */
	if (compile_files(files, descriptors) != NULL)
	{
		check_installation();
		if ((fault = compile_files(files, descriptors)) != NULL)
			return with_real_names(fault, files);
	}
	remember((Slice){source.data, source.len}, *descriptors);
	return NULL;
}
