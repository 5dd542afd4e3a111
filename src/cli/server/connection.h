/*
 * The one connection to the server.
 */
#ifndef PGDLT_CONNECTION_H
#define PGDLT_CONNECTION_H

#include "libpq-fe.h"

#include "cli/util/output.h"
#include "cli/util/setting.h"

/* The SQLSTATEs that pgdlt acts on. */
#define DEPENDENT_OBJECTS_STILL_EXIST "2BP01"
#define UNDEFINED_TABLE "42P01"
#define OBJECT_NOT_IN_PREREQUISITE_STATE "55000"
#define LOCK_NOT_AVAILABLE "55P03"

typedef enum Prompt
{
	PROMPT_IF_NEEDED,
	PROMPT_NEVER,
	PROMPT_ALWAYS
} Prompt;

/* What is NULL is left to libpq. */
typedef struct ConnectionOptions
{
	const char *dbname;
	const char *host;
	const char *port;
	const char *user;
	Prompt prompt;
} ConnectionOptions;

/* The parameters of a statement, as text.  One that is NULL is SQL's NULL. */
#define PARAMETERS(...)                                                                            \
	(int) lengthof(((const char *[]){__VA_ARGS__})), ((const char *[]){__VA_ARGS__})
#define NO_PARAMETERS 0, NULL

extern void server_connect(const ConnectionOptions *options);
extern PGresult *server_try(Problem *problem, const char *sql, int count, const char **values);
extern PGresult *server_query(const char *sql, int count, const char **values);
extern const char *server_value(const char *sql, int count, const char **values);
extern void server_run(const char *sql);
extern char *server_literal(const char *text);
extern int server_character_length(const char *text);

extern const char *result_text(const PGresult *result, int row, const char *column);
extern Array result_settings(const PGresult *result);
extern bool result_bool(const PGresult *result, int row, const char *column);

#endif
