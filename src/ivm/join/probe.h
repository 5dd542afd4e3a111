/*
 * Looking up the present rows of any step by keys, without a query.
 */
#ifndef DLT_PROBE_H
#define DLT_PROBE_H

#include "ivm/join/graph.h"
#include "ivm/join/joiner.h"

typedef struct Probe Probe;

/* What the probes of one hop share, with those that they are made of. */
typedef struct Prober
{
	Joiner *joiner;
	List *scans;
	int64 rejected; /* rows that were fetched in vain */
} Prober;

extern double probe_cost(Joiner *joiner, const Step *step, List *keys);
extern Probe *probe_open(Prober *prober, const Step *step, List *keys);
extern bool probe_is_unique(const Probe *probe);
extern bool probe_run(Probe *probe, const Datum *given, RowVisitor visit, void *arg);
extern void prober_close(Prober *prober);

#endif
