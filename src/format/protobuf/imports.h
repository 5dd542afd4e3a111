/*
 * Gathering the files of a schema, under names that are safe to give to protoc.
 */
#ifndef DLT_FORMAT_PROTOBUF_IMPORTS_H
#define DLT_FORMAT_PROTOBUF_IMPORTS_H

#include "format/document/schemas.h"

/* The safe name of the schema's own file. */
#define ROOT_FILE "dlt-0.proto"

typedef struct ProtoFile
{
	const char *name; /* that it is imported by; NULL for the schema's own */
	const char *safe_name;
	bool is_descriptor; /* the contents are a FileDescriptorSet of this one file, and not text */
	StringInfoData contents;
} ProtoFile;

extern const char *imports_gather(const RegisteredSchema *schema, List **files);
extern char *imports_printable(const char *name);

#endif
