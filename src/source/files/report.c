/*
 * What a flow finds amiss in its files.
 *
 * Each kind of finding makes one warning and one event, when the flow ends.  Rejected records wait
 * until then too, since a view's query may be run more than once, and in a subtransaction.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "growth/watch.h"
#include "source/call/schema.h"
#include "source/files/report.h"
#include "util/compat.h"

FileReport *
report_create(const Update *update, const Dataset *dataset, const Flow *flow)
{
	FileReport *report = palloc0(sizeof(FileReport));

	report->update = update;
	report->dataset = dataset;
	report->flow = flow;
	report->owner = CurrentResourceOwner;
	return report;
}

/* They take the place of any with the same key. */
Findings *
report_begin_findings(FileReport *report, const char *key)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(report));
	ResourceOwner owner = CurrentResourceOwner;
	Findings *findings = palloc0(sizeof(Findings));

	foreach_ptr(Findings, old, report->findings)
	{
		if (strcmp(old->rejects->key, key) != 0)
			continue;
		tuplestore_end(old->rejects->rows);
		report->findings = list_delete_ptr(report->findings, old);
		break;
	}
	CurrentResourceOwner = report->owner;
	findings->rejects = rejects_create(key);
	CurrentResourceOwner = owner;
	report->findings = lappend(report->findings, findings);
	MemoryContextSwitchTo(previous);
	return findings;
}

void
findings_set_first(Findings *findings, Finding *finding, const char *sentence)
{
	finding->first = MemoryContextStrdup(GetMemoryChunkContext(findings), sentence);
}

void
report_warn(const FileReport *report, const char *event, const char *message, const char *detail,
			const char *hint)
{
	event_warn(report->update, report->dataset, event, message, detail, hint);
}

static void
warn_of(const FileReport *report, const Finding *finding, const char *event, const char *what,
		const char *hint)
{
	if (finding->count > 0)
		report_warn(report, event, psprintf("%s: " INT64_FORMAT, what, finding->count),
					finding->first, finding->hint ? finding->hint : hint);
}

/* Returns how many records went to quarantine. */
int64
report_finish(FileReport *report)
{
	int64 count = 0;

	foreach_ptr(Findings, findings, report->findings)
	{
		if (!reject_key_is_whole(findings->rejects->key))
			continue;
		rejects_forget_whole_readings(report->flow);
		break;
	}
	foreach_ptr(Findings, findings, report->findings)
	{
		const char *retyping = findings->has_inferred_types ? "  " RETYPE_HINT : "";

		rejects_quarantine(findings->rejects, report->flow);
		tuplestore_end(findings->rejects->rows);
		count += findings->rejected.count;
		watch_end(findings->watch, report->update);
		warn_of(
			report, &findings->rejected, "quarantined",
			"rows quarantined because a value does not fit",
			psprintf(
				"See dlt.quarantine.  If another schema or option would make them fit, set it and call dlt.replay.%s",
				retyping));
		warn_of(report, &findings->rescued, "rescued", "rows with a value that does not fit",
				psprintf("Such values are in column " RESCUED_COLUMN ".%s", retyping));
		warn_of(
			report, &findings->unknown, "unknown fields", "rows with a field that is not a column",
			"Add it to the option schema, or use new_columns => 'add'.  Until then it is only in column " RESCUED_COLUMN
			".");
		warn_of(report, &findings->missing, "missing columns", "files that lack a column",
				"The column is null in their rows.");
		warn_of(report, &findings->skipped, "skipped lines",
				"files with several values in a line above the header",
				"Such lines are not loaded.  To say that this is meant, set skip_rows.");
	}
	return count;
}
