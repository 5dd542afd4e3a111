/*
 * The states that the page tells apart.
 */
#ifndef PGDLT_REPORT_STATE_H
#define PGDLT_REPORT_STATE_H

typedef enum State
{
	STATE_FAILED,
	STATE_BLOCKED,
	STATE_STALE,
	STATE_FRESH,
	STATE_REFRESHED,
	STATE_NEW,
	STATE_UNDEPLOYED,
	STATE_VIEW,
	STATE_SOURCE,
	STATE_HIDDEN
} State;

#define STATE_COUNT (STATE_HIDDEN + 1)

typedef struct StateLook
{
	const char *word;
	const char *class;
	const char *mark; /* for those who cannot tell the colours apart */
	const char *ink;
	const char *paper;
	const char *meaning;
} StateLook;

extern const StateLook state_looks[STATE_COUNT];

#endif
