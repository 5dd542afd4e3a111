/*
 * A project folder, as read without a database.
 */
#ifndef PGDLT_PROJECT_H
#define PGDLT_PROJECT_H

#include "cli/util/graph.h"
#include "cli/util/setting.h"

typedef enum EntryKind
{
	ENTRY_SOURCE,
	ENTRY_STREAMING_TABLE,
	ENTRY_MATERIALIZED_VIEW,
	ENTRY_VIEW
} EntryKind;

/* A table or view in the database. */
typedef struct Copy
{
	const char *schema;
	const char *name; /* qualified and quoted */
	const char *pipeline;
	bool exists;
} Copy;

/* A file in datasets, or a table in sources.yml. */
typedef struct Entry
{
	Vertex vertex; /* named like silver.sales.orders or src_sales.orders, in lower case */
	EntryKind kind;
	const char *layer; /* or a source's catalog */
	const char *schema;
	const char *relation; /* its own name in the database */
	const char *description;
	const char *file;
	int line;
	struct Entry *dataset; /* of a source that the project itself fills */

	const char *text;
	Array references;
	Array table_names; /* of Reference: what the SQL reads without one */

	Copy production;
	Copy built;		  /* in the target; these are set once there is a connection */
	bool is_modified; /* against production */
	bool is_selected;
} Entry;

/* A ${name} in a file. */
typedef struct Reference
{
	const char *name; /* as written */
	int offset;
	int line;
	bool is_text; /* within quotes, so that nothing is read through it */
	Entry *entry; /* NULL for a variable */
	bool is_deferred;
} Reference;

typedef struct Layer
{
	const char *name;
	bool reads_sources;
	Array reads; /* the names of the layers that it may refer to */
} Layer;

typedef struct Target
{
	const char *name;
	const char *prefix; /* of its schemas and pipelines; empty unless it is for development */
	const char *database;
	Array variables; /* of Setting; a later one wins */
} Target;

/* What is NULL has its default. */
typedef struct PipelineOptions
{
	const char *name;
	int line;
	const char *mode;
	const char *schedule;
	const char *max_workers;
	const char *retries;
	Array notify;
} PipelineOptions;

typedef struct Project
{
	const char *root;
	const char *name;
	const char *config_file; /* NULL if there is none */
	Array layers;
	Array targets; /* the first is production */
	const char *default_target;
	Array schemas; /* of Setting */
	bool declares_pipelines;
	Array pipelines;

	Array sources; /* these two are sorted by name */
	Array datasets;
	bool has_all_sources; /* sources.yml could be read */
} Project;

extern bool project_is_in(const char *folder);
extern Project *project_open(const char *folder);
extern void project_read(Project *project);
extern const Layer *project_layer(const Project *project, const char *name);
extern Array project_layer_names(const Project *project);
extern const char *project_schema(const Project *project, const char *layer, const char *schema);
extern const char *entry_kind_name(const Entry *entry);
extern char *entry_reference(const Entry *entry);

#endif
