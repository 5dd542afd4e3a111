/*
 * Finding which of many loaded files another file starts with.
 *
 * All that we know of a loaded file's bytes is their number and their checksum.  So one pass over
 * the other file keeps a running checksum, and stops at each of those sizes to look it up.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_crc32c.h"

#include "source/files/prefix.h"

#define FIRST_ROOM 64

/* The context must be the same in each call, and last as long as the set. */
void
prefixes_add(PrefixSet *set, Prefix prefix, MemoryContext context)
{
	if (set->count == set->room)
	{
		set->room = Max(set->room * 2, FIRST_ROOM);
		if (set->items == NULL)
			set->items = MemoryContextAlloc(context, sizeof(Prefix) * set->room);
		else
			set->items = repalloc_huge(set->items, sizeof(Prefix) * set->room);
	}
	set->items[set->count++] = prefix;
	set->is_sorted = false;
}

static int
compare_prefixes(const void *left, const void *right)
{
	const Prefix *a = left;
	const Prefix *b = right;

	if (a->size != b->size)
		return (a->size > b->size) - (a->size < b->size);
	return (a->checksum > b->checksum) - (a->checksum < b->checksum);
}

/* The position of the first item that is not less than this one. */
static Size
lower_bound(const PrefixSet *set, Prefix prefix)
{
	Size low = 0;
	Size high = set->count;

	while (low < high)
	{
		Size middle = low + ((high - low) / 2);

		if (compare_prefixes(&set->items[middle], &prefix) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Find the longest of the set that the span starts with.  Call in a short-lived memory context. */
bool
prefixes_find(PrefixSet *set, FileSpan span, Prefix *found)
{
	char *block = palloc(BLOCK_BYTES);
	int64 block_start = 0;
	int64 block_end = 0;
	int64 done = 0;
	Size next;
	pg_crc32c sum;

	if (!set->is_sorted && set->count > 1)
		qsort(set->items, set->count, sizeof(Prefix), compare_prefixes);
	set->is_sorted = true;
	*found = (Prefix){0};
	INIT_CRC32C(sum);
	while ((next = lower_bound(set, (Prefix){done + 1})) < set->count &&
		   set->items[next].size <= span.size)
	{
		int64 stop;
		Prefix so_far;

		if (done == block_end)
		{
			int count = span.read_at(&span, done, block, (int) Min(BLOCK_BYTES, span.size - done));

			CHECK_FOR_INTERRUPTS();

			/* A file that has shrunk meanwhile is no error here, since nothing is being loaded. */
			if (count == 0)
				break;
			block_start = done;
			block_end = done + count;
		}
		stop = Min(set->items[next].size, block_end);
		COMP_CRC32C(sum, block + (done - block_start), stop - done);
		done = stop;
		so_far = (Prefix){done, sum};
		FIN_CRC32C(so_far.checksum);
		if (bsearch(&so_far, set->items, set->count, sizeof(Prefix), compare_prefixes) != NULL)
			*found = so_far;
	}
	return found->size > 0;
}

/* Does a gzip file start with these bytes once it is unpacked?  If so, say whether more follow. */
bool
prefix_is_unpacked_from(FileSpan span, Prefix prefix, bool *has_more)
{
	ByteStream *stream = bytes_open(span);
	char *block = palloc(BLOCK_BYTES);
	pg_crc32c sum;

	INIT_CRC32C(sum);
	for (int64 left = prefix.size; left > 0; left -= BLOCK_BYTES)
	{
		int count = (int) Min(left, BLOCK_BYTES);

		if (bytes_read(stream, block, count) < count)
			return false;
		COMP_CRC32C(sum, block, count);
	}
	FIN_CRC32C(sum);
	*has_more = bytes_read(stream, block, 1) > 0;
	return sum == prefix.checksum;
}
