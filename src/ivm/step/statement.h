/*
 * Running the queries of a view's steps, and keeping their plans.
 */
#ifndef DLT_STATEMENT_H
#define DLT_STATEMENT_H

#include "util/query.h"

typedef struct StatementCache StatementCache;

typedef struct Statement
{
	const char *sql;
	TupleDesc desc; /* of the rows that it must give */
	RowSink sink;
	bool watches_scans;
	bool avoids_scans; /* each table that it reads has an index for it */

	uint64 rows;
	double source_rows;	  /* with watches_scans: the most that it read of one source */
	Oid table_read_whole; /* and a large source that no index was used for */
} Statement;

extern StatementCache *statement_cache_create(void);
extern Size statement_cache_size(const StatementCache *cache);
extern void statement_run(StatementCache *cache, QueryEnvironment *environment,
						  Statement *statement);

#endif
