/*
 * Reading the descriptors that protoc makes of a schema.
 */
#ifndef DLT_FORMAT_PROTOBUF_DESCRIPTOR_H
#define DLT_FORMAT_PROTOBUF_DESCRIPTOR_H

#include "format/protobuf/message.h"

/* The numbers of the fields of FileDescriptorSet and FileDescriptorProto. */
#define SET_FILE 1
#define FILE_NAME 1
#define FILE_PACKAGE 2
#define FILE_DEPENDENCY 3
#define FILE_MESSAGE 4
#define FILE_ENUM 5
#define FILE_SYNTAX 12

extern const char *descriptor_read(Slice set, List **messages);

#endif
