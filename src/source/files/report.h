/*
 * What a flow finds amiss in its files.
 */
#ifndef DLT_FILE_REPORT_H
#define DLT_FILE_REPORT_H

#include "utils/resowner.h"

#include "catalog/event.h"
#include "catalog/flow.h"
#include "source/files/reject.h"

/* Something that happened so many times, with the first as a sentence. */
typedef struct Finding
{
	int64 count;
	char *first;
	const char *hint; /* for the first, if the usual one would not help */
} Finding;

/* Those of one reading of files. */
typedef struct Findings
{
	Finding rescued;  /* rows with a value that does not fit */
	Finding rejected; /* the same, where the query does not keep it */
	Finding unknown;  /* rows with a field that is no column */
	Finding missing;  /* files that lack a column */
	Finding skipped;  /* files with lines of several values above the header */
	Rejects *rejects;
	bool has_inferred_types;
	struct Watch *watch; /* for new columns, or NULL */
} Findings;

typedef struct FileReport
{
	const Update *update;
	const Dataset *dataset;
	const Flow *flow;
	const struct FlowPlan *plan; /* NULL unless the flow is being run */
	bool drops_rescued;			 /* though its query keeps it */

	List *findings;
	ResourceOwner owner;
} FileReport;

extern FileReport *report_create(const Update *update, const Dataset *dataset, const Flow *flow);
extern Findings *report_begin_findings(FileReport *report, const char *key);
extern void findings_set_first(Findings *findings, Finding *finding, const char *sentence);
extern void report_warn(const FileReport *report, const char *event, const char *message,
						const char *detail, const char *hint);
extern int64 report_finish(FileReport *report);

#endif
