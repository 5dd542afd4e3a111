/*
 * What the server knows of each node.
 */
#ifndef PGDLT_REPORT_FACTS_H
#define PGDLT_REPORT_FACTS_H

#include "libpq-fe.h"

#include "cli/report/report.h"
#include "cli/report/state.h"

#define MAX_REFRESHES 30

typedef struct Row
{
	const PGresult *result;
	int number;
} Row;

/* A node with its facts.  The queries in facts.c name the columns of each row. */
typedef struct Item
{
	Vertex vertex; /* linked to other items */
	const ReportNode *node;
	const char *anchor;
	int index; /* in Facts.items */
	int layer; /* in Facts.layers */
	State state;
	const char *kind;
	const Row *dataset;	 /* NULL unless it is one that the role may see */
	const Row *relation; /* NULL unless it exists */
	Array flows;		 /* of rows, like the rest */
	Array columns;
	Array expectations;
	Array refreshes; /* oldest first */
	Array topics;
	const char *kafka_error; /* why there are no topics, though it reads some */
} Item;

typedef struct Facts
{
	Array items;  /* sorted by name */
	Array layers; /* the names of those that have items */
	const Row *session;
} Facts;

extern Facts facts_read(const Report *report);

extern const char *row_text(const Row *row, const char *column);
extern double row_number(const Row *row, const char *column);
extern bool row_bool(const Row *row, const char *column);

#endif
