/*
 * pgdlt: the command line, and its help.
 */
#include "postgres_fe.h"

#include "getopt_long.h"

#include "cli/command/command.h"
#include "cli/util/text.h"

#define TRY_HELP "Try \"pgdlt --help\"."

/* Any command takes these, so that a script can give all the same ones. */
#define COMMON "CdhpUwWj?V"

typedef struct Command
{
	const char *name;
	int (*run)(const Options *options);
	const char *flags; /* the letters of those that it takes beside the common ones */
	const char *summary;
} Command;

typedef struct Flag
{
	char letter;
	bool has_short_form;
	const char *name;
	const char *argument;
	const char *summary;
} Flag;

static const Command commands[] = {
	{"init", command_init, "", "Make a sample project, here or in the folder given"},
	{"lint", command_lint, "tv", "Check the files, without a database"},
	{"plan", command_plan, "tvsxDFrlkc", "Show what a deploy would create, rebuild or orphan"},
	{"deploy", command_deploy, "tvsxDFrlk", "Define the datasets in the database, all or nothing"},
	{"run", command_run, "tvsxDFfla", "Refresh the datasets; in development, deploy them first"},
	{"status", command_status, "tvsx", "Show the state of each dataset"},
	{"graph", command_graph, "tvsxm", "Print the lineage, without a database"},
	{"report", command_report, "tvsxo", "Write the lineage and state as one HTML page"},
	{"drop", command_drop, "t", "Drop a development target"}};

static const Flag flags[] = {
	{'t', true, "target", "NAME", "prod (the default), dev, or one from dlt.yml"},
	{'s', true, "select", "NAMES", "datasets, layers, schemas or \"modified\"; +name, name+"},
	{'x', false, "exclude", "NAMES", "leave these out of the selection"},
	{'D', false, "defer", NULL, "build only the selection, and read the rest from production"},
	{'F', false, "favor-state", NULL, "with --defer, prefer production to an old copy"},
	{'f', false, "full-refresh", NULL, "rebuild the selection from its sources"},
	{'l', false, "allow-loss", NULL, "go on even if rows would be lost for good"},
	{'a', false, "atomic", NULL, "refresh in one transaction, all or nothing"},
	{'r', false, "reset", "NAMES", "empty these streaming tables, to be loaded afresh"},
	{'k', false, "keep-rows", "NAMES", "let these append a new flow or source to their rows"},
	{'c', false, "check", NULL, "fail if the database is behind the files"},
	{'m', false, "format", "FORMAT", "text (the default), mermaid or dot"},
	{'o', true, "output", "FILE", "where to write, instead of report.html"},
	{'v', false, "var", "NAME=VALUE", "a value for ${NAME}"},
	{'C', true, "project-dir", "FOLDER", "the project, instead of the one around here"},
	{'j', false, "json", NULL, "print the result as JSON"},
	{'d', true, "dbname", "DBNAME", "database name, or connection string"},
	{'h', true, "host", "HOSTNAME", "server host, or socket directory"},
	{'p', true, "port", "PORT", "server port"},
	{'U', true, "username", "USERNAME", "role to connect as"},
	{'w', true, "no-password", NULL, "never prompt for a password"},
	{'W', true, "password", NULL, "prompt for a password"},
	{'V', true, "version", NULL, "show the version, then exit"},
	{'?', true, "help", NULL, "show this help, then exit"}};

typedef struct CommandLine
{
	Options options;
	Array given; /* of Flag */
	Array words; /* that are not options */
	bool wants_help;
} CommandLine;

static bool
takes(const Command *command, const Flag *flag)
{
	return strchr(COMMON, flag->letter) != NULL || strchr(command->flags, flag->letter) != NULL;
}

/* Print the help for a command, or with NULL for all. */
static void
print_help(const Command *command)
{
	if (command != NULL)
		printf("%s.\n\nUsage:\n  pgdlt %s [OPTION]...\n", command->summary, command->name);
	else
	{
		printf("pgdlt runs a folder of SQL files as pipelines of dlt.\n\n"
			   "Usage:\n  pgdlt COMMAND [OPTION]...\n\nCommands:\n");
		for (size_t i = 0; i < lengthof(commands); i++)
			printf("  %-8s %s\n", commands[i].name, commands[i].summary);
	}
	printf("\nOptions:\n");
	for (const Flag *flag = flags; flag < flags + lengthof(flags); flag++)
	{
		if (command == NULL || takes(command, flag))
			printf("  %-4s--%-20s %s\n", flag->has_short_form ? psprintf("-%c,", flag->letter) : "",
				   flag->argument ? psprintf("%s=%s", flag->name, flag->argument) : flag->name,
				   flag->summary);
	}
	printf("\nIt connects as psql does.  The exit status is 0 for success, 1 for findings or a\n"
		   "failure, and 2 for wrong usage.\n");
}

static void
add_names(Array *names, const char *list)
{
	Array parts = texts_split(list, ", \t\n");

	if (parts.count == 0)
		fail(EXIT_USAGE, TRY_HELP, "a list of names is empty");
	array_each(char, name, &parts)
		array_add(names, name);
}

static void
add_variable(Array *variables, const char *assignment)
{
	const char *sign = strchr(assignment, '=');

	if (sign == NULL)
		fail(EXIT_USAGE, TRY_HELP, "--var takes NAME=VALUE");
	setting_add(variables, pnstrdup(assignment, sign - assignment), sign + 1);
}

static void
apply_flag(Options *options, int letter, const char *argument)
{
	if (letter == 't')
		options->target = argument;
	else if (letter == 'm')
		options->format = argument;
	else if (letter == 'o')
		options->output = argument;
	else if (letter == 'C')
		options->folder = argument;
	else if (letter == 'd')
		options->connection.dbname = argument;
	else if (letter == 'h')
		options->connection.host = argument;
	else if (letter == 'p')
		options->connection.port = argument;
	else if (letter == 'U')
		options->connection.user = argument;
	else if (letter == 's')
		add_names(&options->selectors, argument);
	else if (letter == 'x')
		add_names(&options->exclusions, argument);
	else if (letter == 'r')
		add_names(&options->resets, argument);
	else if (letter == 'k')
		add_names(&options->keeps, argument);
	else if (letter == 'v')
		add_variable(&options->variables, argument);
	else if (letter == 'w' || letter == 'W')
		options->connection.prompt = letter == 'w' ? PROMPT_NEVER : PROMPT_ALWAYS;
	else if (letter == 'V')
	{
		printf("pgdlt %s\n", DLT_VERSION);
		exit(EXIT_SUCCESS);
	}
	options->defers |= letter == 'D';
	options->favors_state |= letter == 'F';
	options->is_full_refresh |= letter == 'f';
	options->allows_loss |= letter == 'l';
	options->is_atomic |= letter == 'a';
	options->checks |= letter == 'c';
}

static void
read_command_line(CommandLine *self, int argc, char **argv)
{
	struct option long_options[lengthof(flags) + 1] = {0};
	char *short_options = ":";
	int letter;

	for (const Flag *flag = flags; flag < flags + lengthof(flags); flag++)
	{
		long_options[flag - flags] = (struct option){
			flag->name, flag->argument ? required_argument : no_argument, NULL, flag->letter};
		if (flag->has_short_form && flag->letter != '?')
			short_options =
				psprintf("%s%c%s", short_options, flag->letter, flag->argument ? ":" : "");
	}
	while ((letter = getopt_long(argc, argv, short_options, long_options, NULL)) != -1)
	{
		const char *word = argv[optind - 1];

		self->wants_help |= text_equal(word, "--help") || text_equal(word, "-?");
		if (letter == ':' || (letter == '?' && !self->wants_help))
			fail(EXIT_USAGE, TRY_HELP, "%s \"%.*s\"",
				 letter == ':' ? "a value is missing after" : "there is no option",
				 (int) strcspn(word, "="), word);
		for (size_t i = 0; i < lengthof(flags); i++)
		{
			if (flags[i].letter == letter)
				array_add(&self->given, &flags[i]);
		}
		apply_flag(&self->options, letter, optarg);
	}
	for (int i = optind; i < argc; i++)
	{
		if (i == optind && strcmp(argv[i], "help") == 0)
			self->wants_help = true;
		else
			array_add(&self->words, argv[i]);
	}
}

/* The command of that name, or NULL if the name is NULL.  An unknown name ends pgdlt. */
static const Command *
find_command(const char *name)
{
	Array names = {0};

	for (size_t i = 0; i < lengthof(commands); i++)
	{
		if (text_equal(commands[i].name, name))
			return &commands[i];
		array_add(&names, commands[i].name);
	}
	if (name != NULL)
		fail(EXIT_USAGE, psprintf("The nearest are: %s.", texts_nearest(&names, name)),
			 "there is no command \"%s\"", name);
	return NULL;
}

/* After --select, further words are selectors too. */
static void
check_usage(CommandLine *self, const Command *command)
{
	const char *hint = psprintf("Try \"pgdlt %s --help\".", command->name);
	Options *options = &self->options;

	array_each(Flag, flag, &self->given)
	{
		if (!takes(command, flag))
			fail(EXIT_USAGE, hint, "%s does not take --%s", command->name, flag->name);
	}
	for (int i = 1; i < self->words.count; i++)
	{
		if (command->run == command_init && options->folder == NULL)
			options->folder = self->words.items[i];
		else if (options->selectors.count > 0)
			add_names(&options->selectors, self->words.items[i]);
		else
			fail(EXIT_USAGE, hint, "unexpected argument \"%s\"", (char *) self->words.items[i]);
	}
	if (options->favors_state && !options->defers)
		fail(EXIT_USAGE, hint, "--favor-state needs --defer");
}

int
main(int argc, char **argv)
{
	static CommandLine self;
	const Command *command;
	bool is_json = false;

	/* Even a mistake in the command line is to be told as JSON. */
	for (int i = 1; i < argc; i++)
		is_json |= strcmp(argv[i], "--json") == 0;
	output_start(is_json);
	read_command_line(&self, argc, argv);
	command = find_command(array_at(&self.words, 0));
	if (self.wants_help)
	{
		print_help(command);
		return EXIT_SUCCESS;
	}
	if (command == NULL)
		fail(EXIT_USAGE, TRY_HELP, "no command was given");
	check_usage(&self, command);
	output_finish(command->run(&self.options));
}
