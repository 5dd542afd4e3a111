/*
 * The end of a refresh of a streaming table of totals: filling new measures, and drawing the table
 * if it is behind its state.
 *
 * A fill must come when the flow has just read all that the snapshot sees.  Every row of its
 * sources has then been counted, so a group for which they give as many rows as it has is whole.
 */
#include "postgres.h"

#include "catalog/event.h"
#include "flow/totals.h"
#include "source/ephemeral.h"
#include "totals/adder.h"
#include "totals/picture.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "write/finder.h"

/*
 * Why the sources may have rows other than those that were counted, or NULL.  The counts show which
 * groups have lost rows, but not which rows have been altered, nor whether a row in quarantine
 * makes up for a lost one.
 */
static const char *
why_altered(const FlowRun *run)
{
	List *cursors = cursors_open(run->plan->flow->id, run->plan->demands);

	foreach_ptr(Stream, stream, run->plan->streams)
	{
		if ((stream->mode == STREAM_SKIP_CHANGES ||
			 (stream->mode == STREAM_INSERTS && quarantine_has_record(run->dataset->id))) &&
			cursor_of(cursors, stream->relid)->reader->has_loss)
			return "Rows of its source have been changed or removed since they were counted.";
	}
	foreach_ptr(SourcePlan, source, run->plan->sources)
	{
		const char *loss = NULL;

		if (source->calls != NIL && source->streams != NIL)
			loss = source->routine->find_loss(run->dataset, run->flows, NIL);
		if (loss != NULL)
			return loss;
	}
	return NULL;
}

static void
read_sources(void *arg)
{
	const FlowRun *run = arg;
	Adder *adder = adder_begin_filling(run->dataset, run->plan->flow, run->plan->totals);

	(void) query_run(ephemeral_unstream(run->plan->query), NULL, adder_sink(adder, 1));
	(void) adder_end(adder);
}

/* Fill the new measures where that can be done.  Returns why it may not have been, as a sentence.
 */
static const char *
fill(FlowRun *run)
{
	const char *why;
	ErrorData *error;

	if (ephemeral_unstream(run->plan->query) == NULL)
		return "Its stream cannot be read again beside the totals.";
	if ((why = why_altered(run)) != NULL)
		return why;
	if ((error = attempt(read_sources, run)) != NULL)
		return psprintf("Reading its source again failed: %s.", error->message);
	return "Its source no longer gives just the rows that those groups have counted.";
}

static int64
count_unfilled_groups(const Dataset *dataset, const Totals *totals)
{
	Finder *finder = finder_open(tables_target(dataset, totals, NULL), true);
	int64 count = 0;

	while (finder_next(finder))
	{
		bool lacks_one = false;

		foreach_ptr(Measure, measure, totals->measures)
			lacks_one |= strings_contain(dataset->totals_unfilled, measure->name) &&
						 slot_attisnull(finder->row, measure->first + 1);
		count += lacks_one;
	}
	finder_close(finder);
	return count;
}

static void
fill_new_measures(FlowRun *run)
{
	Dataset *dataset = run->dataset;
	const char *why = fill(run);
	int64 unfilled = count_unfilled_groups(dataset, run->plan->totals);
	List *columns = totals_unfilled_outputs(dataset, run->plan->totals);

	run->tally->reason = "new aggregates were filled from the source";
	if (unfilled > 0)
	{
		run->tally->reason =
			psprintf("new aggregates are unknown in " INT64_FORMAT " older %s%s%s", unfilled,
					 unfilled == 1 ? "group" : "groups", columns ? ", and stay NULL there: " : "",
					 names_join(columns));
		event_warn(run->update, dataset, "unfilled", run->tally->reason, why,
				   "Groups that begin from now on have them.  A full refresh computes all totals "
				   "again, and is refused if that would lose any.");
	}
	dataset->totals_unfilled = NIL;
}

static void
finish(void *arg)
{
	FlowRun *run = arg;
	const FlowPlan *plan = run->plan;

	/* Without GROUP BY there is a row even if the flow has had nothing to read. */
	if (run->dataset->last_refresh == 0 || run->is_full)
		(void) adder_end(adder_begin(run->dataset, plan->flow, plan->totals, run->tally));
	if (run->dataset->totals_unfilled != NIL && !run->tally->has_more)
		fill_new_measures(run);
	else if (run->dataset->last_refresh != 0)
		run->tally->reason = "its rows were written again from the totals";
	picture_draw(run->dataset, plan->flow, plan->totals, run->tally);
	run->tally->method = streaming_method(run->dataset);
}

/* Call after flows_run(), with the same model, for a dataset of any kind. */
void
totals_finish(const FlowRun *model)
{
	FlowRun run = *model;

	run.plan = model->flows != NIL ? linitial(model->flows) : NULL;
	if (run.plan != NULL && run.plan->totals != NULL &&
		!totals_are_shown(run.dataset, run.plan->totals))
		sources_act_for_flow(run.dataset, run.plan->flow, NIL, finish, &run);
}
