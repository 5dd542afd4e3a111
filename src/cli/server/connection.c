/*
 * The one connection to the server.
 *
 * It is made as psql makes its own.  An interrupt cancels the running statement and ends pgdlt, and
 * the server rolls back what was not committed.  A second one does not wait for the server.
 */
#include "postgres_fe.h"

#include <signal.h>
#include <unistd.h>

#include "common/string.h"

#include "cli/server/advice.h"
#include "cli/server/connection.h"
#include "cli/util/text.h"

static PGconn *connection = NULL;
static PGcancel *canceller = NULL;
static volatile sig_atomic_t is_interrupted = false;

static void
handle_interrupt(int number)
{
	char ignored[256];

	is_interrupted = true;
	(void) signal(number, SIG_DFL);
	/* NOLINTNEXTLINE(bugprone-signal-handler): libpq documents it as safe here */
	(void) PQcancel(canceller, ignored, sizeof(ignored));
}

static void
receive_notice(void *unused, const PGresult *notice)
{
	const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(notice, PG_DIAG_MESSAGE_DETAIL);

	warn(text_lower(PQresultErrorField(notice, PG_DIAG_SEVERITY)),
		 detail != NULL ? psprintf("%s. %s", message, detail) : message,
		 PQresultErrorField(notice, PG_DIAG_MESSAGE_HINT));
}

static char *
last_message(void)
{
	char *message = pg_strdup(PQerrorMessage(connection));

	(void) pg_strip_crlf(message);
	return message;
}

static PGconn *
connect_with(const ConnectionOptions *options, const char *password)
{
	const char *keywords[] = {"host",
							  "port",
							  "user",
							  "password",
							  "dbname",
							  "client_encoding",
							  "fallback_application_name",
							  NULL};
	const char *values[] = {options->host,	 options->port, options->user, password,
							options->dbname, "UTF8",		"pgdlt",	   NULL};

	return PQconnectdbParams(keywords, values, true);
}

void
server_connect(const ConnectionOptions *options)
{
	bool asks_first = options->prompt == PROMPT_ALWAYS;

	connection = connect_with(options, asks_first ? simple_prompt("Password: ", false) : NULL);
	if (PQstatus(connection) != CONNECTION_OK && PQconnectionNeedsPassword(connection) &&
		options->prompt == PROMPT_IF_NEEDED)
	{
		PQfinish(connection);
		connection = connect_with(options, simple_prompt("Password: ", false));
	}
	if (PQstatus(connection) != CONNECTION_OK)
		fail(EXIT_FAILURE,
			 "pgdlt connects as psql does: with -h, -p, -U and -d, or PGHOST and so on.", "%s",
			 last_message());
	PQsetNoticeReceiver(connection, receive_notice, NULL);
	canceller = PQgetCancel(connection);
	(void) signal(SIGINT, handle_interrupt);
	(void) signal(SIGTERM, handle_interrupt);
}

/* An internal position is in the script unless it comes with a query of its own. */
static int
script_position(const PGresult *error)
{
	const char *position = PQresultErrorField(error, PG_DIAG_INTERNAL_POSITION);

	if (position == NULL || PQresultErrorField(error, PG_DIAG_INTERNAL_QUERY) != NULL)
		return 0;
	return (int) strtol(position, NULL, 10);
}

/* How many bytes of a text in UTF-8 the server counts as its first character. */
int
server_character_length(const char *text)
{
	bool counts_bytes = text_equal(PQparameterStatus(connection, "server_encoding"), "SQL_ASCII");

	return counts_bytes ? 1 : PQmblenBounded(text, PQclientEncoding(connection));
}

/* NULL if the statement fails, with the problem filled in.  A lost connection ends pgdlt. */
PGresult *
server_try(Problem *problem, const char *sql, int count, const char **values)
{
	PGresult *result =
		is_interrupted ? NULL : PQexecParams(connection, sql, count, NULL, values, NULL, NULL, 0);

	if (PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK)
		return result;
	if (is_interrupted)
		fail(EXIT_FAILURE, "What had not been committed is rolled back.", "interrupted");
	*problem = (Problem){PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY),
						 PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL),
						 PQresultErrorField(result, PG_DIAG_MESSAGE_HINT),
						 PQresultErrorField(result, PG_DIAG_SQLSTATE),
						 .context = PQresultErrorField(result, PG_DIAG_CONTEXT),
						 .schema = PQresultErrorField(result, PG_DIAG_SCHEMA_NAME),
						 .table = PQresultErrorField(result, PG_DIAG_TABLE_NAME),
						 .script_position = script_position(result)};
	if (problem->message == NULL)
		problem->message = last_message();
	advice_adapt(problem);
	if (PQstatus(connection) != CONNECTION_OK)
		fail_with(EXIT_FAILURE, problem);
	return NULL;
}

/* A failure ends pgdlt. */
PGresult *
server_query(const char *sql, int count, const char **values)
{
	Problem problem;
	PGresult *result = server_try(&problem, sql, count, values);

	if (result == NULL)
		fail_with(EXIT_FAILURE, &problem);
	return result;
}

/* The first value of the first row, or NULL. */
const char *
server_value(const char *sql, int count, const char **values)
{
	const PGresult *result = server_query(sql, count, values);

	return PQntuples(result) > 0 && !PQgetisnull(result, 0, 0) ? PQgetvalue(result, 0, 0) : NULL;
}

void
server_run(const char *sql)
{
	PQclear(server_query(sql, NO_PARAMETERS));
}

/* For statements that take no parameters. */
char *
server_literal(const char *text)
{
	char *literal = PQescapeLiteral(connection, text, strlen(text));

	if (literal == NULL)
		fail(EXIT_FAILURE, NULL, "%s", last_message());
	return literal;
}

/* NULL for SQL's NULL. */
const char *
result_text(const PGresult *result, int row, const char *column)
{
	int number = PQfnumber(result, column);

	return PQgetisnull(result, row, number) ? NULL : PQgetvalue(result, row, number);
}

bool
result_bool(const PGresult *result, int row, const char *column)
{
	return text_equal(result_text(result, row, column), "t");
}

/* Its first two columns as a Setting for each row, sorted. */
Array
result_settings(const PGresult *result)
{
	Array settings = {0};

	for (int row = 0; row < PQntuples(result); row++)
		setting_add(&settings, PQgetvalue(result, row, 0), PQgetvalue(result, row, 1));
	array_sort_by_name(&settings);
	return settings;
}
