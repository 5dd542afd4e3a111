/*
 * Finding which of many loaded files another file starts with.
 */
#ifndef DLT_FILE_PREFIX_H
#define DLT_FILE_PREFIX_H

#include "format/file/bytes.h"

typedef struct Prefix
{
	int64 size;
	uint32 checksum;
} Prefix;

/* It starts out as zeros. */
typedef struct PrefixSet
{
	Prefix *items;
	Size count;
	Size room;
	bool is_sorted;
} PrefixSet;

extern void prefixes_add(PrefixSet *set, Prefix prefix, MemoryContext context);
extern bool prefixes_find(PrefixSet *set, FileSpan span, Prefix *found);
extern bool prefix_is_unpacked_from(FileSpan span, Prefix prefix, bool *has_more);

#endif
