/*
 * The files that a schema may import without a reference.
 */
#ifndef DLT_FORMAT_PROTOBUF_BUILTIN_H
#define DLT_FORMAT_PROTOBUF_BUILTIN_H

#define CONFLUENT_META "confluent/meta.proto"

extern const char *builtin_of_protoc(const char *name);
extern const char *builtin_text(const char *name);

#endif
