/*
 * Reading one version of an object, at any offset.
 */
#ifndef DLT_SOURCE_FILES_S3_OBJECT_H
#define DLT_SOURCE_FILES_S3_OBJECT_H

#include "source/files/s3_page.h"
#include "source/files/store.h"

extern char *s3_object_version(const S3Entry *entry);
extern void *s3_object_prefetch(const ListedFile *listed);
extern bool s3_object_open(const ListedFile *listed, FileSpan *span, FileStamp *stamp);

#endif
