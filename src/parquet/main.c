/*
 * dlt_parquet: decode the pages of Parquet files with DuckDB, for the server.
 *
 * It is a program of its own because DuckDB may need a newer C++ library than the server has
 * loaded, and so that no fault or thread of DuckDB's can touch the server.  format/parquet/wire.h
 * has the protocol.  The files have only physical types, so few of DuckDB's can occur.
 */
#include "c.h"

#include <duckdb.h>
#include <signal.h>
#include <sys/prctl.h>

#include "format/parquet/wire.h"
#include "util/child.h"

#define QUERY                                                                                      \
	"SELECT * FROM read_parquet('/dev/fd/" CppAsString2(                                           \
		CHILD_DESCRIPTOR) "', hive_partitioning = false)"

/* One column of a chunk of rows, or of the lists or structs in one. */
typedef struct Vector
{
	const char *data;
	uint64_t *validity; /* NULL if it has no nulls */
	struct Vector *children;
	idx_t child_count;
	size_t width; /* of a value that has a fixed one */
	WireTag tag;
} Vector;

static const char *const settings[][2] = {
	{"threads", "1"},
	{"memory_limit", CppAsString2(MAX_PARQUET_MEMORY_MB) "MiB"},
	{"temp_directory", ""},
	{"autoinstall_known_extensions", "false"},
	{"autoload_known_extensions", "false"},

	/* Each file has the name of the one before. */
	{"enable_external_file_cache", "false"},
};

/* Only the pages that are used take memory. */
static char frame[MAX_FRAME_BYTES];
static uint32 frame_length = 0;
static uint32 row_start = 0;

static void fail(const char *reason) __attribute__((noreturn));

static void
fail(const char *reason)
{
	(void) fputs(reason != NULL ? reason : "DuckDB failed", stderr);
	_Exit(EXIT_FAILURE);
}

static void
send_frame(void)
{
	if (fwrite(&frame_length, sizeof(frame_length), 1, stdout) != 1 ||
		fwrite(frame, 1, frame_length, stdout) != frame_length || fflush(stdout) != 0)
		fail("could not write to the server");
	frame_length = 0;
}

static inline void
put_bytes(const void *bytes, size_t length)
{
	if (frame_length - row_start + length > (size_t) MEGABYTES(MAX_RECORD_MB))
		fail("a row is larger than the limit of " CppAsString2(MAX_RECORD_MB) " MB");
	memcpy(frame + frame_length, bytes, length);
	frame_length += length;
}

static inline void
put_count(uint64 count)
{
	/* What a larger count stands for is beyond the limit of a row. */
	uint32 narrow = (uint32) Min(count, PG_UINT32_MAX);

	put_bytes(&narrow, sizeof(narrow));
}

static void
put_value(const Vector *vector, idx_t row)
{
	const duckdb_list_entry *list;
	const duckdb_string_t *string;
	uint32 length;

	if (vector->validity != NULL && (vector->validity[row / 64] >> (row % 64) & 1) == 0)
	{
		put_bytes((char[]){WIRE_NULL}, 1);
		return;
	}
	put_bytes((char[]){(char) vector->tag}, 1);
	switch (vector->tag)
	{
		case WIRE_BYTES:
			string = (const duckdb_string_t *) vector->data + row;
			length = string->value.inlined.length;
			put_count(length);
			put_bytes(length <= sizeof(string->value.inlined.inlined) ?
						  string->value.inlined.inlined :
						  string->value.pointer.ptr,
					  length);
			break;
		case WIRE_LIST:
			list = (const duckdb_list_entry *) vector->data + row;
			put_count(list->length);
			for (idx_t i = 0; i < list->length; i++)
				put_value(vector->children, list->offset + i);
			break;
		case WIRE_STRUCT:
			for (idx_t i = 0; i < vector->child_count; i++)
				put_value(&vector->children[i], row);
			break;
		default:
			put_bytes(vector->data + (row * vector->width), vector->width);
	}
}

static Vector *
allocate_vectors(idx_t count)
{
	Vector *vectors = calloc(count + 1, sizeof(Vector));

	if (vectors == NULL)
		fail("out of memory");
	return vectors;
}

static void
free_vectors(Vector *vectors, idx_t count)
{
	for (idx_t i = 0; i < count; i++)
		free_vectors(vectors[i].children, vectors[i].child_count);
	free(vectors);
}

static Vector
describe_type(duckdb_logical_type type)
{
	switch (duckdb_get_type_id(type))
	{
		case DUCKDB_TYPE_BOOLEAN:
			return (Vector){.tag = WIRE_BOOLEAN, .width = 1};
		case DUCKDB_TYPE_INTEGER:
			return (Vector){.tag = WIRE_INT32, .width = sizeof(int32)};
		case DUCKDB_TYPE_BIGINT:
			return (Vector){.tag = WIRE_INT64, .width = sizeof(int64)};
		case DUCKDB_TYPE_FLOAT:
			return (Vector){.tag = WIRE_FLOAT, .width = sizeof(float)};
		case DUCKDB_TYPE_DOUBLE:
			return (Vector){.tag = WIRE_DOUBLE, .width = sizeof(double)};
		case DUCKDB_TYPE_BLOB:
			return (Vector){.tag = WIRE_BYTES};
		case DUCKDB_TYPE_LIST:
			return (Vector){.tag = WIRE_LIST, .child_count = 1};
		case DUCKDB_TYPE_STRUCT:
			return (Vector){.tag = WIRE_STRUCT,
							.child_count = duckdb_struct_type_child_count(type)};
		default:
			fail("DuckDB gave a type that the file does not have");
	}
}

static Vector
describe_vector(duckdb_vector source)
{
	duckdb_logical_type type = duckdb_vector_get_column_type(source);
	Vector vector = describe_type(type);

	duckdb_destroy_logical_type(&type);
	vector.data = duckdb_vector_get_data(source);
	vector.validity = duckdb_vector_get_validity(source);
	vector.children = allocate_vectors(vector.child_count);
	for (idx_t i = 0; i < vector.child_count; i++)
		vector.children[i] =
			describe_vector(vector.tag == WIRE_LIST ? duckdb_list_vector_get_child(source) :
													  duckdb_struct_vector_get_child(source, i));
	return vector;
}

static void
send_chunk(duckdb_data_chunk chunk)
{
	idx_t width = duckdb_data_chunk_get_column_count(chunk);
	idx_t rows = duckdb_data_chunk_get_size(chunk);
	Vector *columns = allocate_vectors(width);

	for (idx_t i = 0; i < width; i++)
		columns[i] = describe_vector(duckdb_data_chunk_get_vector(chunk, i));
	for (idx_t row = 0; row < rows; row++)
	{
		row_start = frame_length;
		for (idx_t i = 0; i < width; i++)
			put_value(&columns[i], row);
		if (frame_length >= FULL_FRAME_BYTES)
			send_frame();
	}
	free_vectors(columns, width);
}

static void
send_file(duckdb_connection connection)
{
	duckdb_prepared_statement statement;
	duckdb_data_chunk chunk;
	duckdb_result result;

	if (duckdb_prepare(connection, QUERY, &statement) != DuckDBSuccess)
		fail(duckdb_prepare_error(statement));
	if (duckdb_execute_prepared_streaming(statement, &result) != DuckDBSuccess)
		fail(duckdb_result_error(&result));
	while ((chunk = duckdb_stream_fetch_chunk(result)) != NULL)
	{
		send_chunk(chunk);
		duckdb_destroy_data_chunk(&chunk);
	}
	if (duckdb_result_error(&result) != NULL)
		fail(duckdb_result_error(&result));
	duckdb_destroy_result(&result);
	duckdb_destroy_prepare(&statement);
	if (frame_length > 0)
		send_frame();
	send_frame();
}

int
main(int argc, char **argv)
{
	duckdb_connection connection;
	duckdb_database database;
	duckdb_config config;
	char *error = NULL;

	/* A cancel reaches the backend's whole process group, but it is for the backend to act on. */
	(void) signal(SIGINT, SIG_IGN);
	(void) prctl(PR_SET_PDEATHSIG, SIGKILL);

	if (duckdb_create_config(&config) != DuckDBSuccess)
		fail("out of memory");
	for (size_t i = 0; i < lengthof(settings); i++)
	{
		if (duckdb_set_config(config, settings[i][0], settings[i][1]) != DuckDBSuccess)
			fail("DuckDB 1.3 or later is needed");
	}
	if (duckdb_open_ext(NULL, &database, config, &error) != DuckDBSuccess ||
		duckdb_connect(database, &connection) != DuckDBSuccess)
		fail(error);

	if (putchar(0) == EOF || fflush(stdout) != 0)
		fail("could not write to the server");
	while (getchar() != EOF)
		send_file(connection);
	_Exit(EXIT_SUCCESS);
}
