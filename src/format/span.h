/*
 * Random access to an open file, wherever it is stored.
 */
#ifndef DLT_FORMAT_SPAN_H
#define DLT_FORMAT_SPAN_H

/* The first so many bytes of an open file.  It has no cursor, so several readers may share it. */
typedef struct FileSpan
{
	const char *name;
	int fd;
	int64 size;
} FileSpan;

#endif
