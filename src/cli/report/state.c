/*
 * The states that the page tells apart.  The first six have the words of dlt.datasets.
 */
#include "postgres_fe.h"

#include "cli/report/state.h"

const StateLook state_looks[STATE_COUNT] = {
	[STATE_FAILED] = {"failed", "failed", "✕", "#b42318", "#fdd9d5",
					  "Its last refresh failed, or it cannot be refreshed."},
	[STATE_BLOCKED] = {"blocked", "blocked", "⊘", "#a8400c", "#ffe2c7",
					   "A dataset above it has failed."},
	[STATE_STALE] = {"stale", "stale", "◐", "#8f5a00", "#fdf0c8",
					 "Changes are waiting, here or above."},
	[STATE_FRESH] = {"fresh", "fresh", "✓", "#17703c", "#dff5e5",
					 "No changes are waiting, here or above."},
	[STATE_REFRESHED] =
		{"refreshed", "refreshed", "↻", "#0e6b6b", "#dcf3f1",
		 "Its last refresh succeeded, and only the next can tell what has come since."},
	[STATE_NEW] = {"new", "new", "+", "#175cd3", "#dfebff", "It has never been refreshed."},
	[STATE_UNDEPLOYED] = {"not deployed", "undeployed", "○", "#5d6675", "#ffffff",
						  "The project defines it, but the database does not have it."},
	[STATE_VIEW] = {"plain view", "view", "◇", "#6938c0", "#efe8fd",
					"It stores nothing, so it needs no refresh."},
	[STATE_SOURCE] = {"source", "source", "▸", "#475467", "#e7eaef",
					  "The project reads it, and does not define it."},
	[STATE_HIDDEN] = {"no access", "hidden", "?", "#6b5f55", "#f1ece6",
					  "The role that made this report may not read it."},
};
