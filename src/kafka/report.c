/*
 * What a database tells Kafka of its reading of a topic.
 *
 * The positions are a consumer group's offsets.  The rest is a note in each offset's metadata:
 *
 *     dlt REPORTER TOPIC:TIME:SQLSTATE:QUARANTINED:POSITION,POSITION TOPIC:...
 *
 * The first entry is for the offset's own topic, and has no positions.  The others are for further
 * topics that the database reads.  That is how a store tells its place in a shared topic, for which
 * the group has only one offset.  A note never holds a row's data or an error's message.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/timestamp.h"

#include "kafka/report.h"
#include "util/compat.h"

#define NOTE_MARK "dlt"

/* Kafka's default for offset.metadata.max.bytes. */
#define MAX_NOTE_BYTES 4096

#define SQLSTATE_CHARACTERS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"

Report *
report_for_topic(const char *topic)
{
	Report *report = palloc0(sizeof(Report));

	report->topic = topic;
	report->positions = palloc(0);
	return report;
}

/* The lowest position that is added for a partition counts. */
void
report_add_position(Report *report, int32 partition, int64 position)
{
	if (partition >= report->count)
		report->positions = repalloc(report->positions, sizeof(int64) * (partition + 1));
	while (report->count <= partition)
		report->positions[report->count++] = NOT_READ;
	if (report->positions[partition] == NOT_READ || position < report->positions[partition])
		report->positions[partition] = position;
}

static void
write_entry(StringInfo note, const Report *report)
{
	appendStringInfo(note, " %s:" INT64_FORMAT ":%s:%d:", report->topic, report->at,
					 unpack_sql_state(report->sqlstate), report->has_quarantined);
}

/* The list of others may include the report itself.  Those that do not fit are left out. */
char *
report_write_note(const Report *report, List *others)
{
	StringInfoData note;

	initStringInfo(&note);
	appendStringInfo(&note, NOTE_MARK " %s", report->reporter);
	write_entry(&note, report);
	foreach_ptr(Report, other, others)
	{
		int length = note.len;

		if (other == report)
			continue;
		write_entry(&note, other);
		for (int i = 0; i < other->count; i++)
			appendStringInfo(&note, "%s" INT64_FORMAT, i > 0 ? "," : "", other->positions[i]);
		if (note.len > MAX_NOTE_BYTES)
			return pnstrdup(note.data, length);
	}
	return note.data;
}

static bool
read_number(const char *text, int64 *number)
{
	char *end;

	if (text == NULL)
		return false;
	errno = 0;
	*number = strtoi64(text, &end, 10);
	return errno == 0 && end != text && *end == '\0';
}

/* NULL if the entry is malformed. */
static Report *
read_entry(char *entry)
{
	char *rest = NULL;
	Report *report = report_for_topic(strtok_r(entry, ":", &rest));
	const char *at = strtok_r(NULL, ":", &rest);
	const char *code = strtok_r(NULL, ":", &rest);
	const char *flag = strtok_r(NULL, ":", &rest);
	const char *text;

	if (flag == NULL || !read_number(at, &report->at) || !IS_VALID_TIMESTAMP(report->at) ||
		strlen(code) != 5 || strspn(code, SQLSTATE_CHARACTERS) != 5)
		return NULL;
	report->sqlstate = MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
	report->has_quarantined = strcmp(flag, "1") == 0;
	while ((text = strtok_r(NULL, ",", &rest)) != NULL)
	{
		int64 position;

		if (!read_number(text, &position) || position < NOT_READ)
			return NULL;
		report_add_position(report, report->count, position);
	}
	return report;
}

/* A Report for each entry.  Any client may have written the note; NIL unless it is well formed. */
List *
report_read_note(const char *note)
{
	char *rest = NULL;
	const char *mark = strtok_r(pstrdup(note), " ", &rest);
	const char *reporter = strtok_r(NULL, " ", &rest);
	List *reports = NIL;
	char *entry;

	if (reporter == NULL || strcmp(mark, NOTE_MARK) != 0)
		return NIL;
	while ((entry = strtok_r(NULL, " ", &rest)) != NULL)
	{
		Report *report = read_entry(entry);

		if (report == NULL)
			return NIL;
		report->reporter = reporter;
		reports = lappend(reports, report);
	}
	return reports;
}
