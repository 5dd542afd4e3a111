/*
 * Changes of what the flows of a streaming table read.
 *
 * A position belongs to one flow and one input, and an input that is new to a flow is read from its
 * start.  If it takes the place of another, as when a flow is renamed or a table is replaced by a
 * copy, the dataset would get its rows twice, and never get those that wait in the old input.  We
 * cannot tell a copy from a table of new rows, so the user has to say which it is.
 */
#include "postgres.h"

#include "capture/position.h"
#include "catalog/moved.h"
#include "catalog/provenance.h"
#include "define/swap.h"
#include "pipeline/loss.h"
#include "pipeline/replaced.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"

typedef enum InputKind
{
	INPUT_TABLE,
	INPUT_CALL, /* a path, a topic or the like */
	INPUT_ONCE	/* all that a flow reads when it runs once */
} InputKind;

/* Something that a flow has a position in. */
typedef struct FlowInput
{
	InputKind kind;
	Oid relid;
	char *name; /* of the table, path or topic; NULL for INPUT_ONCE */
	bool is_changes;

	const Flow *flow;		/* as it is stored; NULL for a new one */
	const Request *request; /* NULL for an input of a stored flow */
	const Reader *reader;	/* of a stored flow's table */
	bool was_read;
	bool is_stopped; /* by a swap, so that relid is the old table, or InvalidOid */
	bool has_backlog;
	const SourceRoutine *source; /* of an INPUT_CALL */
} FlowInput;

static List *
add_input(List *inputs, FlowInput input)
{
	FlowInput *copy = palloc(sizeof(FlowInput));

	*copy = input;
	return lappend(inputs, copy);
}

/* Add a FlowInput like the model for each of the SourceInputs that is a stream. */
static List *
add_calls(List *inputs, List *described, FlowInput model)
{
	model.kind = INPUT_CALL;
	foreach_ptr(SourceInput, input, described)
	{
		model.name = input->name;
		if (input->is_stream)
			inputs = add_input(inputs, model);
	}
	return inputs;
}

static FlowInput
stored_table(const Dataset *dataset, const Flow *flow, const Reader *reader, Oid relid)
{
	FlowInput input = {INPUT_TABLE,			 relid,
					   relation_name(relid), .flow = flow,
					   .reader = reader,	 .was_read = reader->started};
	Backlog backlog;

	input.is_stopped = replaced_has_stopped(dataset, flow, reader, &backlog);
	input.has_backlog = backlog_rows(&backlog) > 0;
	if (!input.is_stopped)
		return input;
	input.relid = replaced_table(reader);
	input.name = OidIsValid(input.relid) ? relation_name(input.relid) :
										   psprintf("the former %s", input.name);
	return input;
}

/* The FlowInputs of a stored flow.  A cascade may have taken its query, and some of its readers. */
static List *
stored_inputs(const Dataset *dataset, const Flow *flow)
{
	bool has_run = dataset->last_refresh != 0;
	List *inputs = NIL;

	if (flow->kind == FLOW_ONCE)
		return add_input(NIL, (FlowInput){INPUT_ONCE, .flow = flow, .was_read = flow->done});
	foreach_ptr(Reader, reader, reader_list_of_flow(flow->id))
	{
		const Source *source = source_by_id(reader->source_id);

		if (source != NULL && (reader->needs & NEED_WHOLE_ROWS))
			inputs = add_input(inputs, stored_table(dataset, flow, reader, source->relid));
	}
	foreach_ptr(SourceRoutine, source, sources_all())
	{
		if (source->function != NULL)
			inputs = add_calls(inputs, source->list_inputs(flow),
							   (FlowInput){.flow = flow, .was_read = has_run, .source = source});
	}
	return inputs;
}

static List *
requested_inputs(const Dataset *dataset, const Request *request)
{
	const Flow *flow = request_find_flow(dataset, request);
	List *streams = stream_find(request->query, NULL);
	List *inputs = NIL;

	if (streams == NIL && !request->takes_snapshots)
		return add_input(NIL, (FlowInput){INPUT_ONCE, .flow = flow, .request = request});
	foreach_ptr(Stream, stream, streams)
	{
		if (!stream_is_call(stream))
			inputs = add_input(inputs,
							   (FlowInput){INPUT_TABLE, stream->relid, relation_name(stream->relid),
										   stream->mode == STREAM_CHANGES, flow, request});
	}
	foreach_ptr(SourceRoutine, source, sources_all())
	{
		if (source->function != NULL)
			inputs = add_calls(inputs, source->describe_calls(streams_of_source(streams, source)),
							   (FlowInput){.flow = flow, .request = request, .source = source});
	}
	return inputs;
}

static bool
is_same_input(const FlowInput *a, const FlowInput *b)
{
	if (a->kind != b->kind)
		return false;
	switch (a->kind)
	{
		case INPUT_TABLE:
			return a->relid == b->relid && !a->is_stopped && !b->is_stopped;
		case INPUT_CALL:
			if (a->source != b->source)
				return false;
			if (a->source->inputs_overlap != NULL)
				return a->source->inputs_overlap(a->name, b->name);
			return strcmp(a->name, b->name) == 0;
		case INPUT_ONCE:
			break;
	}
	return true;
}

/* Those of the inputs that the same flow does not have among the others. */
static List *
inputs_except(List *inputs, List *others)
{
	List *rest = NIL;

	foreach_ptr(FlowInput, input, inputs)
	{
		bool is_kept = false;

		foreach_ptr(FlowInput, other, others)
			is_kept |= input->flow != NULL && other->flow != NULL &&
					   input->flow->id == other->flow->id && is_same_input(input, other);
		if (!is_kept)
			rest = lappend(rest, input);
	}
	return rest;
}

/* Do changes wait in a table that none of the new inputs will read? */
static bool
is_abandoned_with_backlog(const FlowInput *lost, List *gained)
{
	foreach_ptr(FlowInput, input, gained)
	{
		if (is_same_input(input, lost))
			return false;
	}
	return lost->has_backlog;
}

static char *
name_origin(const char *input, const char *flow)
{
	return input ? psprintf("%s in flow \"%s\"", input, flow) : psprintf("flow \"%s\"", flow);
}

/* Where the table has rows from that the new input may give again, as a phrase; or NULL. */
static char *
find_former_input(const Dataset *dataset, const FlowInput *gained)
{
	foreach_ptr(Provenance, entry, provenance_list(dataset->id))
	{
		bool is_same_flow = entry->query != NULL && gained->flow == NULL &&
							(string_equal(entry->query, gained->request->query_text) ||
							 string_equal(entry->flow, gained->request->flow_name) ||
							 (entry->is_default && gained->request->flow_name == NULL));

		if (entry->kind == PROVENANCE_FORMER_INPUT &&
			(is_same_flow || (OidIsValid(entry->relid) && entry->relid == gained->relid) ||
			 (entry->input != NULL && string_equal(entry->input, gained->name))))
			return name_origin(entry->input, entry->flow);
	}
	return NULL;
}

/*
 * List the FlowInputs before and after the requests.  Returns false if the table has read nothing
 * yet, or is to become another kind of dataset.
 */
static bool
list_inputs(const Dataset *dataset, List *old_flows, List *requests, List **old, List **new)
{
	const Request *first = linitial(requests);

	if (!dataset_is_streaming(dataset) || dataset->kind != first->kind ||
		dataset->last_refresh == 0 || first->query == NULL)
		return false;
	foreach_ptr(Flow, flow, old_flows)
		*old = list_concat(*old, stored_inputs(dataset, flow));
	foreach_ptr(Request, request, requests)
		*new = list_concat(*new, requested_inputs(dataset, request));
	return true;
}

static Obstacle *
make_obstacle(char *change, const char *other_way, bool is_accepted)
{
	Obstacle *obstacle = palloc(sizeof(Obstacle));

	*obstacle = (Obstacle){change, other_way, is_accepted};
	return obstacle;
}

/*
 * Why the requests cannot take the place of the old flows unless the table is reset; or NULL.
 *
 * A target of apply_changes ignores events that it has seen.  But CHANGES starts with the rows that
 * there are, so a mirror would keep those that have gone.  It can be compared with the new table
 * instead, unless some of its rows are another flow's.
 */
Obstacle *
swap_find_obstacle(const Dataset *dataset, List *old_flows, List *requests)
{
	const Request *first = linitial(requests);
	bool appends = dataset->kind == DATASET_APPEND || dataset->kind == DATASET_TOTALS;
	bool can_keep = appends || (list_length(requests) == 1 &&
								list_length(old_flows) == list_length(flow_list(dataset->id)));
	const char *how_to_keep =
		psprintf(appends ? "If the rows are new ones, %s." :
						   "To carry on from the rows and versions that it has, %s.",
				 first->how_to_keep ? first->how_to_keep : "add keep_rows => true");
	char *replaced = NULL;
	List *old = NIL;
	List *new = NIL;
	List *gained;

	if (!list_inputs(dataset, old_flows, requests, &old, &new))
		return NULL;
	gained = inputs_except(new, old);
	if (gained == NIL)
		return NULL;

	foreach_ptr(FlowInput, lost, inputs_except(old, new))
	{
		if (!lost->was_read)
			continue;
		if (is_abandoned_with_backlog(lost, gained))
			return make_obstacle(psprintf("leave unread the changes that wait in %s", lost->name),
								 "To keep its rows, refresh it first.", false);
		replaced = name_origin(lost->name, lost->flow->name);
	}

	foreach_ptr(FlowInput, input, gained)
	{
		const char *origin;

		if (!appends && !input->is_changes)
			continue;
		origin = replaced ? replaced : find_former_input(dataset, input);
		if (origin != NULL && loss_has_rows(dataset))
			return make_obstacle(psprintf("read %s from the start, on top of the rows from %s",
										  input->name ? input->name : "a query", origin),
								 can_keep ? how_to_keep : NULL, can_keep && first->keep_rows);
	}
	return NULL;
}

static bool
gives_rows_of(const Dataset *dataset, const FlowInput *new, const FlowInput *old)
{
	if (new->kind == INPUT_ONCE)
		return string_equal(new->request->query_text, old->flow->query);
	if (is_same_input(new, old))
		return true;
	if (new->kind != INPUT_TABLE || old->kind != INPUT_TABLE)
		return false;

	/* A mirror stands for its table, whichever that is. */
	if (new->is_changes && dataset->kind == DATASET_KEYED && !dataset->has_history)
		return true;
	return replaced_has_rows_of(dataset, old->flow, old->reader, new->relid, old->relid);
}

/*
 * What a reset would lose because the requests no longer read it, as a sentence; or NULL.  A table
 * that was replaced by a copy loses nothing, but one that was replaced by an empty table does.
 */
char *
swap_find_loss(const Dataset *dataset, List *old_flows, List *requests)
{
	List *old = NIL;
	List *new = NIL;

	if (!list_inputs(dataset, old_flows, requests, &old, &new) || !loss_has_rows(dataset))
		return NULL;
	foreach_ptr(FlowInput, lost, inputs_except(old, new))
	{
		bool is_given = !lost->was_read;

		foreach_ptr(FlowInput, input, new)
			is_given = is_given || gives_rows_of(dataset, input, lost);
		if (!is_given)
			return psprintf("Its new definition does not give the rows from %s.",
							name_origin(lost->name, lost->flow->name));
	}
	return NULL;
}

/*
 * Record the inputs that a flow has read and is about to lose: to the request, or with NULL by
 * being dropped.  The caller holds the dataset's lock.
 */
void
swap_record(const Dataset *dataset, const Flow *old_flow, const Request *request)
{
	Provenance entry = {dataset->id, PROVENANCE_FORMER_INPUT, old_flow->is_default,
						.flow = old_flow->name, .query = request ? NULL : old_flow->query};
	List *lost;

	if (!dataset_is_streaming(dataset) || dataset->last_refresh == 0)
		return;
	lost = stored_inputs(dataset, old_flow);
	if (request != NULL)
		lost = inputs_except(lost, requested_inputs(dataset, request));
	else if (lost == NIL && loss_has_rows(dataset))
		provenance_add(&entry);

	foreach_ptr(FlowInput, input, lost)
	{
		entry.relid = input->relid;
		entry.input = input->name;
		if (input->was_read && loss_has_rows(dataset))
			provenance_add(&entry);
	}
}

/*
 * A flow is being defined again, with no obstacle.  From now on it goes by the names in its new
 * query, and where a swap had stopped it, it reads the new table from the start.  Returns whether
 * that is a change.
 */
bool
swap_settle(const Dataset *dataset, const Flow *old_flow)
{
	bool has_changed = false;

	foreach_ptr(Reader, reader, reader_list_of_flow(old_flow->id))
	{
		Backlog backlog;

		if (!replaced_has_stopped(dataset, old_flow, reader, &backlog))
			continue;
		reader->started = false;
		reader_save(reader);
		has_changed = true;
	}
	moved_forget(old_flow->id);
	return has_changed;
}
