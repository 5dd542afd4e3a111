/*
 * Which copy of a sink may write to its topics.
 *
 * A copy that was made by a dump or from a template knows that it is one, and waits for
 * dlt.resume_sink.  A physical copy cannot know whether its original still runs, so the topics
 * decide.  Each message names its writer by the sink's claim and the start of its server:
 *
 * - A sink makes a new claim when it is defined, resumed or promoted.  That is the time, or more if
 *   the topics have a higher one.  A sink that meets a higher claim than its own stops.
 *
 * - Between equal claims, a server takes what it finds at its first look for the work of one that
 *   is gone.  If a server that was started before it writes after that, both are alive, and the
 *   younger stops.  So a backup that is started beside production does not replace it.
 *
 * The one that goes on puts right whatever the other wrote; see repair.c.  Kafka's transactions
 * could not do this: they fence a producer, but the fenced database would just open another.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "catalog/sink_topic.h"
#include "demux/claim.h"
#include "demux/numbering.h"
#include "util/compat.h"

/* Ends the header of a message whose seq is above its entry's. */
#define RAISED_MARK "+"

static SinkHome
this_home(void)
{
	return (SinkHome){MyDatabaseId, GetWALInsertionTimeLine()};
}

/* Make the sink this database's, and have it take over its topics.  The caller saves it. */
void
claim_adopt(Sink *sink)
{
	sink->takes_over = true;
	sink->lost_topic = NULL;
	sink_save_home(sink->dataset_id, this_home());

	/* Another database of this very server may have written to them since. */
	foreach_ptr(SinkTopic, topic, sink_topic_list(sink->dataset_id, NULL))
	{
		topic->server_start = DT_NOBEGIN;
		sink_topic_save(topic);
	}
}

/* Has the sink been defined, resumed or promoted since its last refresh? */
bool
claim_is_due(const Sink *sink)
{
	return sink->takes_over || (!RecoveryInProgress() &&
								sink_get_home(sink->dataset_id).timeline != this_home().timeline);
}

/* Return why the sink must send nothing and how to resume it, or NULL if it may send. */
char *
claim_why_stopped(const Dataset *dataset, const Sink *sink)
{
	const char *cause;

	if (sink_get_home(sink->dataset_id).database_oid != MyDatabaseId)
		cause = "this database is a copy of the one that it belongs to";
	else if (sink->lost_topic != NULL)
		cause = psprintf("another sink, or another copy of this database, writes to topic \"%s\"",
						 sink->lost_topic);
	else
		return NULL;
	return psprintf("sink %s is stopped, since %s; to publish from here, call dlt.resume_sink",
					dataset->name, cause);
}

/* Make a new claim if one is due, and set sink->takes_over.  Call before the topics are read. */
void
claim_prepare(Sink *sink)
{
	int64 now = numbering_clock();

	sink->takes_over = claim_is_due(sink);
	if (sink->takes_over)
		sink->claim = Max(now, sink->claim + 1);
}

/* Call once the topics have been read and written.  The caller saves the sink. */
void
claim_settle(Sink *sink)
{
	if (sink->takes_over)
		sink_save_home(sink->dataset_id, this_home());
	sink->takes_over = false;
}

Slice
claim_header(const Sink *sink, bool is_raised)
{
	char *text = psprintf("%llx.%llx%s", (unsigned long long) sink->claim,
						  (unsigned long long) PgStartTime, is_raised ? RAISED_MARK : "");

	return (Slice){text, (int) strlen(text)};
}

/*
 * Tell a message's author by its header, which may be missing or anything at all.  A sink that is
 * taking over raises its claim above the author's.
 */
Author
claim_judge(Sink *sink, Slice header)
{
	char text[64] = "";
	int64 server_start;
	int64 claim;
	char *end;

	if (header.data != NULL && header.length < (int) sizeof(text))
		memcpy(text, header.data, header.length);
	claim = strtoll(text, &end, 16);
	if (*end != '.' || claim < sink->claim || claim >= PG_INT64_MAX / 2)
		return AUTHOR_OTHER;
	server_start = strtoll(end + 1, &end, 16);

	if (sink->takes_over)
	{
		sink->claim = claim + 1;
		return AUTHOR_OTHER;
	}
	if (claim > sink->claim)
		return AUTHOR_RIVAL;
	if (server_start < PgStartTime)
		return AUTHOR_SENIOR;
	return server_start == PgStartTime && *end == '\0' ? AUTHOR_SELF : AUTHOR_OTHER;
}
