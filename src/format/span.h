/*
 * Random access to an open file, wherever it is stored.
 */
#ifndef DLT_FORMAT_SPAN_H
#define DLT_FORMAT_SPAN_H

/* The first so many bytes of an open file.  It has no cursor, so several readers may share it. */
typedef struct FileSpan
{
	const char *name;
	int64 size;

	/*
	 * The store supplies these.  read_at returns fewer bytes than were asked for only if the file
	 * ends first.  Formats use span_read(), which takes that for an error.
	 */
	int (*read_at)(const struct FileSpan *span, int64 offset, char *buffer, int size);
	void *handle;
} FileSpan;

static inline FileSpan
span_prefix(FileSpan span, int64 size)
{
	span.size = size;
	return span;
}

#endif
