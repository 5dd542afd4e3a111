/*
 * The files that are new to a flow's streams.
 */
#ifndef DLT_ARRIVALS_H
#define DLT_ARRIVALS_H

#include "source/files/cut.h"
#include "source/files/identity.h"

typedef struct Arrivals
{
	List *loaders; /* for each of the flow's streams of files, in order */
	FileReport *report;
	FileStreams streams;
	Pile *to_load;	  /* each with the entry to go on from, if any */
	int64 most_bytes; /* to start another file within, unless it is 0 */
	bool has_more;	  /* than that */

	/* For arrivals_find() alone. */
	Pile *rekeyed; /* entries to store once all have left their old keys, since files can swap */
	CutHandler take_back;
	void *arg;
} Arrivals;

extern Arrivals *arrivals_find(FileReport *report, List *calls, CutHandler take_back, void *arg);
extern bool arrivals_have_news(const Arrivals *arrivals);
extern void arrivals_load(Arrivals *arrivals);
extern void arrivals_free(Arrivals *arrivals);

extern bool arrivals_are_waiting(const Dataset *dataset, const Flow *flow, List *calls,
								 TimestampTz *oldest, char **obstacle);
extern char *arrivals_find_loss(const Dataset *dataset, const Flow *flow, List *calls);

#endif
