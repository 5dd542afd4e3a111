/*
 * The files that are new to a flow's streams.
 */
#ifndef DLT_ARRIVALS_H
#define DLT_ARRIVALS_H

#include "source/files/listing.h"
#include "source/files/load.h"

typedef struct Arrivals
{
	List *loaders; /* for each of the flow's streams of files, in order */
	FileReport *report;
	List *volumes; /* likewise */
	Listing *listing;
	int64 most_bytes; /* to start another file within, unless it is 0 */
	bool has_more;	  /* than that */
} Arrivals;

extern Arrivals *arrivals_find(FileReport *report, List *calls);
extern bool arrivals_have_news(const Arrivals *arrivals);
extern void arrivals_load(Arrivals *arrivals);
extern void arrivals_free(Arrivals *arrivals);

extern bool arrivals_are_waiting(const Dataset *dataset, const Flow *flow, List *calls,
								 TimestampTz *oldest);
extern char *arrivals_find_loss(const Dataset *dataset, const Flow *flow, List *calls);

#endif
