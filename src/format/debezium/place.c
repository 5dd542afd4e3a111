/*
 * Reading the block "source" of a change event.
 *
 * Each of Debezium's connectors has fields of its own there.  All of them give the time.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "format/debezium/event.h"
#include "format/value/json.h"
#include "format/value/number.h"

/* A position in MySQL's log is the number of its file, and then so many bits of an offset. */
#define OFFSET_BITS 40

#define UNIX_EPOCH_US ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

enum
{
	SOURCE_LSN,
	SOURCE_SEQUENCE,
	SOURCE_FILE,
	SOURCE_POS,
	SOURCE_SCN,
	SOURCE_COMMIT_SCN,
	SOURCE_SNAPSHOT,
	SOURCE_MICROS,
	SOURCE_MILLIS,
	SOURCE_COUNT
};

static const char *const source_names[SOURCE_COUNT] = {
	"lsn", "sequence", "file", "pos", "scn", "commit_scn", "snapshot", "ts_us", "ts_ms"};

/* The result is left alone unless the text is a position. */
static bool
parse_position(const char *text, int length, int64 *position)
{
	int64 number;

	if (!number_to_int64(text, length, &number) || number < 0 || number >= MAX_LOG_POSITION)
		return false;
	*position = number;
	return true;
}

static bool
read_position(const Field *field, int64 *position)
{
	return parse_position(field->value, field->length, position);
}

/* Read a position in MySQL's log, whose files have names like "mysql-bin.000042". */
static bool
read_binlog(const Field *source, LogMark *mark)
{
	const char *file = json_string(&source[SOURCE_FILE]);
	const char *dot = file ? strrchr(file, '.') : NULL;
	int64 number;
	int64 offset;

	if (dot == NULL || !parse_position(dot + 1, (int) strlen(dot + 1), &number) ||
		!read_position(&source[SOURCE_POS], &offset) || offset >> OFFSET_BITS != 0 ||
		number >= MAX_LOG_POSITION >> OFFSET_BITS)
		return false;
	mark->log = LOG_FIRST_BINLOG + (int64) hash_bytes((const uint8 *) file, (int) (dot - file));
	mark->position = (number << OFFSET_BITS) | offset;
	return true;
}

/* PostgreSQL's sequence is a string such as [null,"24459256"]: the last commit, and the change. */
static void
read_sequence(const Field *sequence, int64 *commit, int64 *change)
{
	Field array;
	Record parts;

	if (sequence->kind == FIELD_STRING &&
		json_read(sequence->value, sequence->length, &array, NULL) && json_is_array(&array) &&
		json_elements(&array, &parts) && parts.count == 2)
	{
		(void) read_position(&parts.fields[0], commit);
		(void) read_position(&parts.fields[1], change);
	}
}

static bool
read_time(const Field *field, int64 per_second, TimestampTz *at)
{
	int64 count;

	return number_to_int64(field->value, field->length, &count) &&
		   logical_to_timestamp(count, per_second, at);
}

static bool
is_word(const Field *field, const char *word)
{
	return field->kind == FIELD_STRING && field->length == (int) strlen(word) &&
		   memcmp(field->value, word, field->length) == 0;
}

/*
 * Set the log and the position: from PostgreSQL's lsn or Oracle's scn, else from MySQL's file and
 * offset, else from the time.
 */
static void
read_mark(const Field *source, LogPlace *place)
{
	LogMark *mark = &place->mark;
	bool is_snapshot = place->op == DEBEZIUM_SNAPSHOT;
	bool has_null_lsn = source[SOURCE_LSN].kind == FIELD_NULL && source[SOURCE_LSN].json != NULL;
	int64 commit = 0;
	int64 change = 0;

	read_sequence(&source[SOURCE_SEQUENCE], &commit, &change);
	(void) read_position(&source[SOURCE_COMMIT_SCN], &commit);
	if (read_position(&source[SOURCE_LSN], &mark->position) ||
		read_position(&source[SOURCE_SCN], &mark->position))
	{
		mark->log = LOG_INTERLEAVED;
		mark->commit = is_snapshot ? 0 : commit;
	}
	else if (has_null_lsn && Max(commit, change) > 0)
	{
		/* An incremental snapshot has no lsn, but tells how far the stream has come. */
		mark->log = LOG_INTERLEAVED;
		mark->position = Max(commit, change);
	}
	else if (!read_binlog(source, mark) && !has_null_lsn && !is_snapshot && mark->time != 0)
	{
		mark->log = LOG_OF_TIME;
		mark->position = mark->time;
	}
}

/* Read an event's time and position from its block "source".  The place starts zeroed. */
void
debezium_read_source(const Document *block, char op, LogPlace *place)
{
	Field source[SOURCE_COUNT];

	place->op = op;
	if (!document_pick_json(block, source_names, SOURCE_COUNT, source))
		return;
	if (!read_time(&source[SOURCE_MICROS], MICROS, &place->at) &&
		!read_time(&source[SOURCE_MILLIS], MILLIS, &place->at))
		place->at = 0;
	else if (place->at > -UNIX_EPOCH_US && place->at < MAX_LOG_POSITION - UNIX_EPOCH_US)
		place->mark.time = place->at + UNIX_EPOCH_US;
	place->starts_snapshot = is_word(&source[SOURCE_SNAPSHOT], "first") ||
							 is_word(&source[SOURCE_SNAPSHOT], "first_in_data_collection");
	place->is_incremental = is_word(&source[SOURCE_SNAPSHOT], "incremental");
	read_mark(source, place);
}
