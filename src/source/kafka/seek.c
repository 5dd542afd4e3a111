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
static Extent *
open_extent(List **clients, const Dataset *dataset, const KafkaCall *call, const char *topic,
			bool may_be_missing)
{
	Extent *extent = palloc0(sizeof(Extent));

	extent->tap = tap_open(clients, kafka_server_get(call->server, dataset->owner), CLIENT_READER,
						   topic, dataset->id);
	extent->count = tap_count_partitions(extent->tap, may_be_missing);
	extent_find_offsets(extent);
	return extent;
}

static void
close_all(List *clients)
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
			bookmark = bookmark_load(dataset, flow, call,
									 open_extent(&clients, dataset, call, topic, true), false);
			bookmark_move(bookmark, AT_LATEST, NULL);
			for (int i = 0; i < bookmark->extent->count; i++)
			{
				if (bookmark->offsets[i] != NULL)
					bookmark->offsets[i]->first = bookmark->offsets[i]->next;
			}
			bookmark_save(bookmark);
		}
	}
	close_all(clients);
}

/* Read the last message of each partition again. */
static bool
is_made_anew(const Bookmark *bookmark)
{
	const Extent *extent = bookmark->extent;
	int64 *starts = palloc(sizeof(int64) * extent->count);
	Patience patience = {0};
	int left = 0;

	for (int i = 0; i < extent->count; i++)
	{
		const KafkaOffset *offset = bookmark->offsets[i];

		if (offset != NULL && offset->next > extent->end[i] && extent->count == 1)
			return true;
		starts[i] = offset && offset->last >= extent->first[i] && offset->last < extent->end[i] ?
						offset->last :
						NO_OFFSET;
		left += starts[i] != NO_OFFSET;
	}
	tap_start(extent->tap, extent->count, starts);
	while (left > 0)
	{
		TapResult result = tap_next(extent->tap);
		const Message *message = &extent->tap->message;

		if (result == TAP_EMPTY)
			tap_wait(extent->tap, &patience);
		else if (starts[message->partition] != NO_OFFSET)
		{
			const KafkaOffset *offset = bookmark->offsets[message->partition];

			if (result == TAP_MESSAGE && message->offset < offset->next &&
				offset_find_mismatch(offset, message) != NULL)
				return true;
			starts[message->partition] = NO_OFFSET;
			left--;
		}
	}
	tap_stop(extent->tap);
	return bookmark->vanished >= 0;
}

/* For each partition, whether it has a gap; or NULL if none has. */
static bool *
find_gaps(const Bookmark *bookmark)
{
	bool *gaps = palloc(sizeof(bool) * bookmark->extent->count);
	bool is_anew = is_made_anew(bookmark);
	bool has_any = false;

	for (int i = 0; i < bookmark->extent->count; i++)
		has_any |= gaps[i] = is_anew || bookmark_find_gap(bookmark, i) != NULL;
	return has_any ? gaps : NULL;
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
				bookmarks = lappend(bookmarks,
									bookmark_load(dataset, flow, call,
												  open_extent(clients, dataset, call, topic, false),
												  false));
		}
	}
	return bookmarks;
}

/*
 * Going to the earliest offsets is how one gets past a gap, and must not double the rows of the
 * partitions that have none.  Returns how many partitions were moved.
 */
int
kafka_seek(List *bookmarks, int64 to)
{
	List *gaps = NIL;
	bool has_gap = false;
	int count = 0;

	foreach_ptr(Bookmark, bookmark, bookmarks)
	{
		gaps = lappend(gaps, to == AT_EARLIEST ? find_gaps(bookmark) : NULL);
		has_gap |= llast(gaps) != NULL;
	}
	foreach_ptr(Bookmark, bookmark, bookmarks)
	{
		const bool *which = list_nth(gaps, foreach_current_index(bookmark));

		if (has_gap && which == NULL)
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

		is_lost |= offset != NULL && offset->next > offset->first &&
				   (offset->first < extent->first[i] || offset->next > extent->end[i]);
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
	close_all(clients);
	return loss;
}
