/*
 * How far a sink and its topics have come, by the catalog alone.
 *
 * This takes no dataset's lock, writes nothing and asks no broker, so it works on a standby too.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/failure.h"
#include "demux/claim.h"
#include "demux/destination.h"
#include "demux/status.h"
#include "demux/table.h"
#include "demux/topics.h"
#include "util/compat.h"

/* Which topics have entries beyond the sink's position. */
typedef struct Unsent
{
	const Destinations *destinations;
	bool is_claim_due; /* none has been looked at since the sink took it over */
	bool *of_store;	   /* for each destination */
	bool has_shared;
} Unsent;

/* Has the topic work of its own, apart from the entries beyond the sink's position? */
static bool
is_behind(const Destination *destination)
{
	return destination->stored->position != IN_STEP || destination->is_doubtful ||
		   destination->reset_seq != 0;
}

/* The feed is NULL if the sink has an outbox. */
SinkStatus
sink_status(const Dataset *dataset, const Dataset *feed)
{
	const Dataset *source = feed ? feed : dataset;
	const Sink *sink = sink_get(dataset->id);
	const Destinations *destinations = destinations_list(dataset, source, sink, NULL);
	SinkStatus status = {feed_table_count_after(source->relid, sink->position, (RowSink){0})};
	char *first_error = NULL;
	int errors = 0;

	destinations_check(destinations, dataset);
	status.has_work = status.entries > 0 || (claim_is_due(sink) && destinations->count > 0);
	for (int i = 0; i < destinations->count; i++)
	{
		const Destination *destination = &destinations->all[i];

		status.has_work |= is_behind(destination);
		if (destination->stored->error == NULL)
			continue;
		if (first_error == NULL)
			first_error = destination->stored->error;
		errors++;
	}
	status.failure = claim_why_stopped(dataset, sink);
	if (status.failure == NULL && errors == 1)
		status.failure = first_error;
	else if (status.failure == NULL && errors > 1)
		status.failure = psprintf("%d topics lack entries; for one, %s", errors, first_error);
	return status;
}

/* The row has an entry's seq and store. */
static void
note_unsent(TupleTableSlot *row, void *arg)
{
	Unsent *unsent = arg;
	const Destination *destination;

	if (row->tts_isnull[1])
	{
		unsent->has_shared = true;
		return;
	}
	destination =
		destinations_find_store(unsent->destinations, TextDatumGetCString(row->tts_values[1]));
	if (destination != NULL)
		unsent->of_store[destination - unsent->destinations->all] = true;
}

/* A failure of the whole sink, which may be NULL, is that of each topic. */
static StoreStatus *
make_status(const Unsent *unsent, const char *store, int index, const char *failure)
{
	const Destination *destination = &unsent->destinations->all[index];
	StoreStatus *status = palloc(sizeof(StoreStatus));

	status->store = store;
	status->topic = destination->remote.topic;
	status->is_shared = destination->store == NULL;
	status->stamp = destination->stored->stamp;
	status->error = failure ? failure : destination->stored->error;
	if (status->error != NULL)
		status->state = TOPIC_FAILED;
	else if (unsent->is_claim_due || is_behind(destination) || unsent->of_store[index] ||
			 (destination->with_shared && unsent->has_shared))
		status->state = TOPIC_STALE;
	else
		status->state = TOPIC_FRESH;
	return status;
}

/* A StoreStatus for each topic of each open store.  A shared one follows the store's own. */
List *
sink_store_statuses(const Dataset *dataset, const Dataset *feed)
{
	const Sink *sink = sink_get(dataset->id);
	const Destinations *destinations = destinations_list(dataset, feed, sink, NULL);
	Unsent unsent = {destinations, claim_is_due(sink), palloc0(sizeof(bool) * destinations->count)};
	const char *failure = claim_why_stopped(dataset, sink);
	List *statuses = NIL;

	if (failure == NULL)
		failure = failure_find(dataset);
	(void) feed_table_count_after(feed->relid, sink->position, (RowSink){note_unsent, &unsent});
	for (int i = 0; i < destinations->store_count; i++)
	{
		const char *store = destinations->all[i].store;

		statuses = lappend(statuses, make_status(&unsent, store, i, failure));
		if (sink->copies > 0)
		{
			int copy = destinations->store_count + copy_of_store(sink, store);

			statuses = lappend(statuses, make_status(&unsent, store, copy, failure));
		}
	}
	return statuses;
}
