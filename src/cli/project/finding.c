/*
 * What is wrong with a project's files.  Findings are gathered, so that all are shown at once.
 */
#include "postgres_fe.h"

#include "cli/project/finding.h"
#include "cli/util/output.h"
#include "cli/util/table.h"

#define MAX_MESSAGE 4096

typedef struct Finding
{
	const char *place; /* to sort by */
	const char *code;
	const char *file;
	int line;
	const char *message;
	const char *hint;
} Finding;

static Array findings;

/* The message and the hint are sentences.  The format may use %m. */
void
finding_add(FindingCode code, const char *file, int line, const char *hint, const char *format, ...)
{
	char message[MAX_MESSAGE];
	Finding *finding;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	finding = pg_malloc(sizeof(Finding));
	*finding = (Finding){psprintf("%s\n%010d %010d", file, line, findings.count),
						 psprintf("DLT-E%03d", code),
						 file,
						 line,
						 pg_strdup(message),
						 hint};
	array_add(&findings, finding);
}

int
finding_count(void)
{
	return findings.count;
}

void
findings_print(void)
{
	Table table = {
		"findings",
		(Column[]){{"code"}, {"file"}, {"line", .is_number = true}, {"message"}, {"hint"}, {NULL}}};

	array_sort_by_name(&findings);
	array_each(Finding, finding, &findings)
	{
		say("%s  %s", paint(COLOUR_RED, finding->code),
			paint(COLOUR_BOLD, psprintf("%s:%d", printable(finding->file), finding->line)));
		say("          %s\n          %s\n", printable(finding->message), printable(finding->hint));
		table_add(&table,
				  (const char *[]){finding->code, finding->file, psprintf("%d", finding->line),
								   finding->message, finding->hint},
				  false);
	}
	table_finish(&table);
}
