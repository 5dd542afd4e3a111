/*
 * Setting and checking a flow's offsets, other than by reading.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "source/kafka/bookmark.h"
#include "source/kafka/seek.h"
#include "util/compat.h"
#include "util/names.h"

/* The client is leased to the current memory context. */
Extent *
kafka_open_extent(List **clients, const Dataset *dataset, const KafkaCall *call, const char *topic,
				  bool may_be_missing)
{
	Extent *extent = palloc0(sizeof(Extent));

	extent->tap = tap_open(clients, kafka_server_get(call->server, dataset->owner), CLIENT_READER,
						   topic, dataset->id);
	extent->count = tap_count_partitions(extent->tap, may_be_missing);
	extent_find_offsets(extent);
	return extent;
}

void
kafka_close_clients(List *clients)
{
	foreach_ptr(Client, client, clients)
		client_close(client);
}

/* "Latest" is as of the definition, so that nothing sent before the first refresh is missed. */
void
kafka_pin_latest(const Dataset *dataset, const Flow *flow, List *calls)
{
	List *clients = NIL;

	foreach_ptr(KafkaCall, call, calls)
	{
		foreach_ptr(char, topic, call->start == AT_LATEST ? call->topics : NIL)
		{
			Bookmark *bookmark;

			if (offset_list(flow->id, topic) != NIL)
				continue;
			bookmark =
				bookmark_load(dataset, flow, call,
							  kafka_open_extent(&clients, dataset, call, topic, true), false);
			for (int i = 0; i < bookmark->extent->count; i++)
			{
				KafkaOffset *offset = bookmark->offsets[i];

				if (offset != NULL)
					offset->first = offset->next = offset->furthest = offset->trusted = offset->end;
			}
			bookmark_save(bookmark);
		}
	}
	kafka_close_clients(clients);
}

static bool
is_made_anew(const Bookmark *bookmark)
{
	return bookmark->vanished >= 0 || bookmark_find_mismatch(bookmark, INT_MAX) != NULL;
}

/*
 * For each partition, whether it has a gap; or NULL if none has.  Those whose offsets have been
 * used again are put at their start, so that what they now hold outranks what was read.
 */
static bool *
find_gaps(Bookmark *bookmark)
{
	const Extent *extent = bookmark->extent;
	bool *gaps = palloc0(sizeof(bool) * extent->count);
	bool *is_other = palloc0(sizeof(bool) * extent->count);
	bool is_anew = is_made_anew(bookmark);

	for (int i = 0; i < extent->count; i++)
	{
		const KafkaOffset *offset = bookmark->offsets[i];

		is_other[i] = is_anew || (offset != NULL && offset->furthest > extent->end[i]);
		gaps[i] = is_other[i] || bookmark_find_gap(bookmark, i) != NULL;
	}
	if (memchr(is_other, true, extent->count) != NULL)
		bookmark_start_anew(bookmark, is_other);
	return memchr(gaps, true, extent->count) != NULL ? gaps : NULL;
}

/* Go on from the start of each partition that has a gap, and return whether any had. */
bool
kafka_pass_gaps(Bookmark *bookmark)
{
	const bool *gaps = find_gaps(bookmark);

	if (gaps != NULL)
		bookmark_move(bookmark, AT_EARLIEST, gaps);
	return gaps != NULL;
}

/* Bookmarks for the flow's topics, or for one of them. */
List *
kafka_open_bookmarks(const Dataset *dataset, const Flow *flow, List *calls, const char *only_topic,
					 List **clients)
{
	List *bookmarks = NIL;

	foreach_ptr(KafkaCall, call, calls)
	{
		foreach_ptr(char, topic, call->topics)
		{
			if (only_topic == NULL || strcmp(topic, only_topic) == 0)
				bookmarks = lappend(
					bookmarks,
					bookmark_load(dataset, flow, call,
								  kafka_open_extent(clients, dataset, call, topic, false), false));
		}
	}
	return bookmarks;
}

/*
 * Going to the earliest offsets is how one gets past a gap, and must not double the rows of the
 * partitions that have none.  has_gap tells of one that the caller has dealt with.  Returns how
 * many partitions were moved.
 */
int
kafka_seek(List *bookmarks, int64 to, bool has_gap)
{
	List *gaps = NIL;
	int count = 0;

	foreach_ptr(Bookmark, bookmark, bookmarks)
	{
		gaps = lappend(gaps, find_gaps(bookmark));
		has_gap |= llast(gaps) != NULL;
	}
	foreach_ptr(Bookmark, bookmark, bookmarks)
	{
		const bool *which =
			to == AT_EARLIEST ? list_nth(gaps, foreach_current_index(bookmark)) : NULL;

		if (to == AT_EARLIEST && has_gap && which == NULL)
			continue;
		bookmark_move(bookmark, to, which);
		bookmark_save(bookmark);
		for (int i = 0; i < bookmark->extent->count; i++)
			count += bookmark->offsets[i] != NULL && (which == NULL || which[i]);
	}
	return count;
}

static char *
find_loss(const Bookmark *bookmark)
{
	const Extent *extent = bookmark->extent;
	bool is_lost = is_made_anew(bookmark);

	for (int i = 0; i < extent->count; i++)
	{
		const KafkaOffset *offset = bookmark->offsets[i];

		is_lost |= offset != NULL && offset->furthest > offset->first &&
				   (Max(offset->first, 0) < extent->first[i] || offset->furthest > extent->end[i]);
	}
	return is_lost ? psprintf("Topic \"%s\" no longer holds all that was read from it.",
							  extent->tap->topic) :
					 NULL;
}

/* What a full refresh would lose, as a sentence; or NULL. */
char *
kafka_find_loss(const Dataset *dataset, const Flow *flow, List *calls)
{
	List *clients = NIL;
	char *loss = NULL;

	foreach_ptr(Bookmark, bookmark, kafka_open_bookmarks(dataset, flow, calls, NULL, &clients))
		loss = loss ? loss : find_loss(bookmark);
	kafka_close_clients(clients);
	return loss;
}
