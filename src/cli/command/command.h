/*
 * The commands, and what they share.
 */
#ifndef PGDLT_COMMAND_H
#define PGDLT_COMMAND_H

#include "cli/server/connection.h"
#include "cli/server/target.h"

/* The command line. */
typedef struct Options
{
	ConnectionOptions connection;
	const char *folder;
	const char *target;
	Array variables; /* of Setting */
	Array selectors;
	Array exclusions;
	Array resets;
	Array keeps;
	bool defers;
	bool favors_state;
	bool checks;
	bool is_full_refresh;
	bool allows_loss;
	bool is_atomic;
	const char *format;
	const char *output;
} Options;

/* Each returns the exit status, unless it fails. */
extern int command_init(const Options *options);
extern int command_lint(const Options *options);
extern int command_plan(const Options *options);
extern int command_deploy(const Options *options);
extern int command_run(const Options *options);
extern int command_status(const Options *options);
extern int command_graph(const Options *options);
extern int command_report(const Options *options);
extern int command_drop(const Options *options);

extern Project *open_project(const Options *options, const Target **target);
extern Project *open_clean_project(const Options *options, const Target **target);
extern bool wants_modified(const Options *options);
extern Site *connect_site(const Options *options, Project *project, const Target *target);
extern Site *open_selection(const Options *options);

extern void deploy_for_run(const Options *options, Site *site);

#endif
