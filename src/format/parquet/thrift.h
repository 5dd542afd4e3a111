/*
 * Thrift's compact protocol, in which Parquet writes its footer and the headers of its pages.
 */
#ifndef DLT_FORMAT_PARQUET_THRIFT_H
#define DLT_FORMAT_PARQUET_THRIFT_H

#include "lib/stringinfo.h"

#include "format/span.h"
#include "util/compat.h"

typedef enum ThriftType
{
	THRIFT_STOP,
	THRIFT_TRUE,
	THRIFT_FALSE,
	THRIFT_BYTE,
	THRIFT_I16,
	THRIFT_I32,
	THRIFT_I64,
	THRIFT_DOUBLE,
	THRIFT_BINARY,
	THRIFT_LIST,
	THRIFT_SET,
	THRIFT_MAP,
	THRIFT_STRUCT,
	THRIFT_UUID
} ThriftType;

/* A struct's current field.  Start with zeros. */
typedef struct ThriftField
{
	int id;
	ThriftType type;
} ThriftField;

typedef struct ThriftReader
{
	FileSpan span;		/* to read beyond it is an error */
	int64 expected_end; /* reading ahead stops here */

	/* If set, it is given the bytes that have been read; see thrift_flush(). */
	void (*copy)(const char *bytes, int length, void *arg);
	void *arg;

	char *buffer;
	int64 offset; /* of the buffer, in the file */
	int length;
	int position;
} ThriftReader;

/* Loop over the fields of the struct that starts here.  The body must read or skip each. */
#define foreach_thrift_field(field, reader)                                                        \
	for (ThriftField field = {0}; thrift_next_field(reader, &(field));)

pg_noreturn extern void parquet_refuse_damage(const char *file, const char *detail);

extern ThriftReader thrift_open(FileSpan span);
extern void thrift_seek(ThriftReader *reader, int64 offset);
extern int64 thrift_tell(const ThriftReader *reader);
extern void thrift_flush(ThriftReader *reader);
extern const char *thrift_take(ThriftReader *reader, int64 most, int *length);

extern bool thrift_next_field(ThriftReader *reader, ThriftField *field);
extern void thrift_skip(ThriftReader *reader, ThriftField field);
extern void thrift_expect_struct(const ThriftReader *reader, ThriftField field);
extern bool thrift_boolean(const ThriftReader *reader, ThriftField field);
extern int64 thrift_integer(ThriftReader *reader, ThriftField field);
extern int32 thrift_int32(ThriftReader *reader, ThriftField field);
extern char *thrift_string(ThriftReader *reader, ThriftField field, int most_bytes);
extern int32 thrift_list_of_structs(ThriftReader *reader, ThriftField field);

extern void thrift_put_field(StringInfo out, int id, ThriftType type);
extern void thrift_put_integer(StringInfo out, int id, ThriftType type, int64 value);
extern void thrift_put_string(StringInfo out, int id, const char *text);
extern void thrift_put_list(StringInfo out, int id, ThriftType element, int count);
extern void thrift_put_stop(StringInfo out);

#endif
