/*
 * Lineage: the rows of dlt.lineage, and dlt.graph().
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "pipeline/graph.h"
#include "pipeline/selector.h"
#include "source/source.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"

typedef struct Drawing
{
	StringInfoData out;
	List *nodes; /* names; a node's id is its position */
} Drawing;

CHECKED_FUNCTION_INFO_V1(dlt_inputs);
CHECKED_FUNCTION_INFO_V1(dlt_graph);

static int
compare_edges(const ListCell *a, const ListCell *b)
{
	const SourceInput *a_edge = lfirst(a);
	const SourceInput *b_edge = lfirst(b);
	int order = strcmp(a_edge->name, b_edge->name);

	return order != 0 ? order : strcmp(a_edge->kind, b_edge->kind);
}

/* The SourceInputs of all the dataset's flows, sorted and without repeats. */
static List *
edges_into(const Dataset *dataset)
{
	List *edges = NIL;

	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		foreach_ptr(SourceRoutine, source, sources_all())
		{
			if (source->list_inputs != NULL)
				edges = list_concat(edges, source->list_inputs(flow));
		}
	}
	list_sort(edges, compare_edges);
	for (int i = list_length(edges) - 1; i > 0; i--)
	{
		if (compare_edges(list_nth_cell(edges, i - 1), list_nth_cell(edges, i)) == 0)
			edges = list_delete_nth_cell(edges, i);
	}
	return edges;
}

Datum
dlt_inputs(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Dataset *dataset = dataset_by_relid(PG_GETARG_OID(0));

	InitMaterializedSRF(fcinfo, 0);
	if (dataset == NULL || !relation_is_visible(dataset->relid))
		return (Datum) 0;
	foreach_ptr(SourceInput, edge, edges_into(dataset))
		tuplestore_putvalues(
			result->setResult, result->setDesc,
			(Datum[]){CStringGetTextDatum(edge->name), CStringGetTextDatum(edge->kind)},
			(bool[2]){0});
	return (Datum) 0;
}

static void
draw_text(Drawing *drawing, const Dataset *dataset)
{
	List *inputs = NIL;

	foreach_ptr(SourceInput, edge, edges_into(dataset))
		inputs = lappend(inputs, edge->spelling);
	appendStringInfo(
		&drawing->out, "%s%s [%s]%s%s", drawing->out.len > 0 ? "\n" : "", dataset->name,
		dataset->kind == DATASET_KEYED ? "apply_changes" : dataset_kind_name(dataset->kind),
		inputs != NIL ? " <- " : "", strings_join(inputs, ", "));
}

/* A name can hold any character, and none may act as the format's markup. */
static char *
escape_label(const char *name, bool is_mermaid)
{
	StringInfoData label;

	initStringInfo(&label);
	for (const char *c = name; *c != '\0'; c++)
	{
		if (isalnum((unsigned char) *c) || IS_HIGHBIT_SET(*c) || strchr("._ -", *c) != NULL)
			appendStringInfoChar(&label, *c);
		else
			appendStringInfo(&label, is_mermaid ? "#%d;" : "&#%d;", *c);
	}
	return label.data;
}

static int
draw_node(Drawing *drawing, char *name, bool is_dataset, bool is_mermaid)
{
	int id = strings_position(drawing->nodes, name);
	const char *label = escape_label(name, is_mermaid);

	if (id >= 0)
		return id;
	id = list_length(drawing->nodes);
	drawing->nodes = lappend(drawing->nodes, name);
	if (is_mermaid)
		appendStringInfo(&drawing->out, is_dataset ? "\n  n%d[\"%s\"]" : "\n  n%d[(\"%s\")]", id,
						 label);
	else
		appendStringInfo(&drawing->out, "\n  n%d [label=\"%s\", shape=%s];", id, label,
						 is_dataset ? "box" : "cylinder");
	return id;
}

static void
draw_diagram(Drawing *drawing, const Dataset *dataset, bool is_mermaid)
{
	int to = draw_node(drawing, dataset->name, true, is_mermaid);

	foreach_ptr(SourceInput, edge, edges_into(dataset))
	{
		int from = draw_node(drawing, edge->name, false, is_mermaid);

		if (edge->is_plain)
			appendStringInfo(&drawing->out, is_mermaid ? "\n  n%d --> n%d" : "\n  n%d -> n%d;",
							 from, to);
		else if (is_mermaid)
			appendStringInfo(&drawing->out, "\n  n%d -->|%s| n%d", from, edge->kind, to);
		else
			appendStringInfo(&drawing->out, "\n  n%d -> n%d [label=\"%s\"];", from, to, edge->kind);
	}
}

Datum
dlt_graph(PG_FUNCTION_ARGS)
{
	const char *format = arg_required_text(fcinfo, 1, "format");
	bool is_mermaid = pg_strcasecmp(format, "mermaid") == 0;
	bool is_dot = pg_strcasecmp(format, "dot") == 0;
	Drawing drawing = {0};
	Selection selection;

	if (!is_mermaid && !is_dot && pg_strcasecmp(format, "text") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized graph format \"%s\"", format),
				errhint("Use 'text', 'mermaid' or 'dot'."));
	selection = selector_resolve(arg_required_text(fcinfo, 0, "selector"), false);

	initStringInfo(&drawing.out);
	if (is_mermaid)
		appendStringInfoString(&drawing.out, "flowchart LR");
	else if (is_dot)
		appendStringInfoString(&drawing.out, "digraph dlt {\n  rankdir=LR;");
	foreach_ptr(Dataset, dataset, graph_with_upstream(selection.datasets))
	{
		if (!relation_is_visible(dataset->relid))
			continue;
		if (is_mermaid || is_dot)
			draw_diagram(&drawing, dataset, is_mermaid);
		else
			draw_text(&drawing, dataset);
	}
	if (is_dot)
		appendStringInfoString(&drawing.out, "\n}");
	PG_RETURN_TEXT_P(cstring_to_text(drawing.out.data));
}
