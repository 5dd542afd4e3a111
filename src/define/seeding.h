/*
 * Defining a seed, or a live flow beside one.
 */
#ifndef DLT_DEFINE_SEEDING_H
#define DLT_DEFINE_SEEDING_H

#include "define/request.h"

/* The name of a seed that is given none.  It must not replace the target's default flow. */
#define SEED_NAME "once"

extern void seeding_complete_request(Request *request);
extern List *seeding_first_sequence(const Dataset *dataset);
extern void seeding_check_order(const Dataset *dataset, List *flows);
extern bool seeding_has_only_seeds(List *flows);
extern bool seeding_hides_messages(const Dataset *dataset);
extern Flow *seeding_leading_flow(List *flows);

#endif
