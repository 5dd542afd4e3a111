/*
 * Refreshing what a definition has emptied, before any reader can see it.
 */
#ifndef DLT_REFRESH_FILL_H
#define DLT_REFRESH_FILL_H

#include "util/retry.h"

/* In the place of RETRY_WHEN_LOCKED_OUT, for an SQL function that may redefine a dataset. */
#define DEFINE_AND_FILL(fcinfo)                                                                    \
	do                                                                                             \
	{                                                                                              \
		if (!retry_is_running())                                                                   \
			return fill_call(fcinfo);                                                              \
	} while (0)

extern Datum fill_call(FunctionCallInfo fcinfo);

#endif
