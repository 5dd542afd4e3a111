/*
 * The SQL functions that read feeds and operate sinks.  Those that define them are in define/.
 */
#include "postgres.h"

#include "demux/functions.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rls.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/event.h"
#include "catalog/flow.h"
#include "catalog/store_list.h"
#include "demux/claim.h"
#include "demux/lag.h"
#include "demux/publish.h"
#include "demux/replay.h"
#include "demux/status.h"
#include "demux/table.h"
#include "demux/topics.h"
#include "shmem/wake.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/relation.h"
#include "util/role.h"

CHECKED_FUNCTION_INFO_V1(dlt_read_feed);
CHECKED_FUNCTION_INFO_V1(dlt_resend);
CHECKED_FUNCTION_INFO_V1(dlt_resume_sink);
CHECKED_FUNCTION_INFO_V1(dlt_store_topics);
CHECKED_FUNCTION_INFO_V1(dlt_store_status);

static void
return_entry(TupleTableSlot *entry, void *arg)
{
	const int columns[] = {ENTRY_SEQ, ENTRY_RECORD, ENTRY_KEY, ENTRY_VALUE};
	const ReturnSetInfo *result = arg;
	Datum values[lengthof(columns)];
	bool nulls[lengthof(columns)];

	for (size_t i = 0; i < lengthof(columns); i++)
		values[i] = slot_getattr(entry, columns[i] + 1, &nulls[i]);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
dlt_read_feed(PG_FUNCTION_ARGS)
{
	const Dataset *feed = access_find(arg_required_text(fcinfo, 0, "feed"));
	EntryRange range = {arg_required_text(fcinfo, 1, "store"), true,
						PG_ARGISNULL(2) ? 0 : PG_GETARG_INT64(2), PG_INT64_MAX,
						PG_ARGISNULL(3) ? PG_INT64_MAX : PG_GETARG_INT64(3)};

	relation_require_rights(feed->relid, GetUserId(), ACL_SELECT);
	access_require_kind(feed, DATASET_FEED);
	if (range.most < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE),
				errmsg("max_rows must not be negative"));
	InitMaterializedSRF(fcinfo, 0);
	if (store_list_has(feed->id, range.store))
		replay_read(feed, range, (RowSink){return_entry, fcinfo->resultinfo});
	else
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("store \"%s\" is not open in feed %s", range.store, feed->name),
			errhint(
				"It is served once the feed's query for stores lists it, and the feed is refreshed."));
	return (Datum) 0;
}

/* The feed that a sink publishes, or NULL if the sink has keys and publishes a table instead. */
Dataset *
feed_of_sink(const Dataset *sink)
{
	List *flows = flow_list(sink->id);
	List *inputs;

	/* A sink with keys has a second flow: the route into its outbox. */
	if (list_length(flows) != 1)
		return NULL;
	inputs = definition_relations(internal_relation(((Flow *) linitial(flows))->definition));
	return inputs != NIL ? dataset_by_relid(linitial_oid(inputs)) : NULL;
}

Datum
dlt_resend(PG_FUNCTION_ARGS)
{
	const char *store = arg_text(fcinfo, 1);
	const Dataset *feed;
	Dataset *dataset;
	Sink *sink;

	access_begin("resend");
	dataset = access_open_sink(arg_required_text(fcinfo, 0, "sink"));
	sink = sink_get(dataset->id);
	feed = feed_of_sink(dataset);
	if (store == NULL)
		sink_start_over(sink);
	else if (feed == NULL || !store_list_has(feed->id, store))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("sink %s has no open store \"%s\"", dataset->name, store),
			errhint("The view dlt.store_topics lists them.  To send everything again, name none."));
	else
	{
		sink_start_topic_over(sink, topic_of_store(sink, store));
		if (sink->copies > 0)
			sink_start_topic_over(sink, topic_of_copy(sink, copy_of_store(sink, store)));
	}
	dataset_save(dataset);
	event_add(NULL, dataset, "info", "resend",
			  store ? psprintf("store %s is to be sent its data again", store) :
					  "everything is to be sent again",
			  NULL);
	wake_for_definitions();
	PG_RETURN_VOID();
}

Datum
dlt_resume_sink(PG_FUNCTION_ARGS)
{
	Dataset *dataset;
	Sink *sink;

	access_begin("resume_sink");
	dataset = access_open_sink(arg_required_text(fcinfo, 0, "name"));
	sink = sink_get(dataset->id);
	claim_adopt(sink);
	sink_save(sink);
	dataset_save(dataset);
	event_add(NULL, dataset, "info", "resumed", "the sink is to publish from this database", NULL);
	wake_for_definitions();
	PG_RETURN_VOID();
}

static void
put_topic(const ReturnSetInfo *result, const StoreStatus *status, bool shows_error)
{
	static const char *const states[] =
		{[TOPIC_FRESH] = "fresh", [TOPIC_STALE] = "stale", [TOPIC_FAILED] = "failed"};
	Datum values[] = {CStringGetTextDatum(status->store), CStringGetTextDatum(status->topic),
					  BoolGetDatum(status->is_shared), CStringGetTextDatum(states[status->state]),
					  CStringGetTextDatum(status->error ? status->error : "")};
	bool nulls[] = {false, false, false, false, status->error == NULL || !shows_error};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* The feed of a sink whose stores the caller may see, or else NULL.  The dataset may be NULL. */
static const Dataset *
find_visible_feed(const Dataset *dataset)
{
	const Dataset *feed;

	if (dataset == NULL || dataset->kind != DATASET_SINK || !relation_is_visible(dataset->relid))
		return NULL;

	/* The stores are the feed's data. */
	feed = feed_of_sink(dataset);
	if (feed == NULL || !relation_is_visible(feed->relid) ||
		check_enable_rls(feed->relid, InvalidOid, true) == RLS_ENABLED)
		return NULL;
	return feed;
}

Datum
dlt_store_topics(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Dataset *dataset = dataset_by_relid(PG_GETARG_OID(0));
	const Dataset *feed = find_visible_feed(dataset);
	bool is_owned;

	InitMaterializedSRF(fcinfo, 0);
	if (feed == NULL)
		return (Datum) 0;
	is_owned = relation_is_owned(dataset->relid);
	foreach_ptr(StoreStatus, status, sink_store_statuses(dataset, feed))
		put_topic(result, status, is_owned);
	return (Datum) 0;
}

static void
put_store(const ReturnSetInfo *result, const Dataset *dataset, const StoreLag *lag)
{
	Datum values[] = {CStringGetTextDatum(dataset->name),
					  CStringGetTextDatum(lag->store),
					  CStringGetTextDatum(lag_state(lag)),
					  Int64GetDatum(lag->messages),
					  TimestampTzGetDatum(lag->reported_at),
					  CStringGetTextDatum(unpack_sql_state(lag->sqlstate)),
					  CStringGetTextDatum(lag->reporter ? lag->reporter : "")};
	bool nulls[lengthof(values)] = {[3] = !lag->is_known,
									[4] = lag->reported_at == 0,
									[5] = lag->sqlstate == 0,
									[6] = lag->reporter == NULL};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
dlt_store_status(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const char *name = arg_text(fcinfo, 0);
	List *datasets;

	InitMaterializedSRF(fcinfo, 0);
	if (name != NULL)
	{
		Dataset *dataset = access_find_sink(name);

		datasets = list_make1(dataset ? dataset : access_find(name));
		if (relation_is_visible(((Dataset *) linitial(datasets))->relid))
			access_require_kind(linitial(datasets), DATASET_SINK);
	}
	else
		datasets = access_visible_datasets();
	foreach_ptr(Dataset, dataset, datasets)
	{
		const Dataset *feed = find_visible_feed(dataset);

		if (feed == NULL)
			continue;
		foreach_ptr(StoreLag, lag, lag_of_stores(dataset, feed))
			put_store(result, dataset, lag);
	}
	return (Datum) 0;
}
