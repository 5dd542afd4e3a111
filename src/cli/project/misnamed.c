/*
 * Files that were meant to be a part of a project, and that their names would leave out.
 *
 * Every part is optional, so nothing else would notice.  Without its dlt.yml a project's commands
 * go to production, and without its file a dataset is never deployed.  Names are compared as lists
 * of words in lower case.  Copies that are set aside on purpose, such as dlt.yml.bak, pass.
 */
#include "postgres_fe.h"

#include <dirent.h>
#include <sys/stat.h>

#include "cli/project/file.h"
#include "cli/project/finding.h"
#include "cli/project/misnamed.h"
#include "cli/util/text.h"

/* How much of a file is searched for its first statement. */
#define HEAD_BYTES 4096

#define YAML_ENDINGS "yml yaml ylm yalm yam ymal ym"
#define SQL_ENDINGS "sql slq sq qsl psql pgsql ddl hql"
#define SPARE_ENDINGS                                                                              \
	"bak backup old orig rej save swp tmp disabled off example sample template dist md identifier"

static Array
words_of(const char *name)
{
	return texts_split(text_lower(name), ". _-,:()");
}

/* How many words after the first are among the choices. */
static int
count_endings(const Array *words, const char *choices)
{
	int count = 0;

	array_each(char, word, words)
		count += word_index > 0 && is_one_of(word, choices);
	return count;
}

/* Is this a copy that was set aside, or a file that an editor or macOS has made? */
static bool
is_spare(const char *name)
{
	Array words = words_of(name);

	return words.count == 0 ||
		   (words.count > 1 && is_one_of(words.items[words.count - 1], SPARE_ENDINGS)) ||
		   text_ends_with(name, "~") || *name == '#' || text_starts_with(name, "._");
}

/* The names in a folder.  An unreadable folder gives none, and whoever needs it reports that. */
static Array
list_names(const char *folder)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, NULL, alphasort);
	Array names = {0};

	for (int i = 0; i < count; i++)
		array_add(&names, entries[i]->d_name);
	return names;
}

/* Beside the real file, only a name that has nothing but its endings wrong is a mistake. */
static bool
resembles_yaml(const char *name, const char *stem, bool has_real_file)
{
	Array words = words_of(name);
	bool is_config = strcmp(stem, "dlt") == 0;
	int endings = count_endings(&words, YAML_ENDINGS);

	if (is_spare(name))
		return false;
	if (has_real_file)
		return strcmp(words.items[0], stem) == 0 && endings > 0 &&
			   endings + count_endings(&words, "txt") == words.count - 1;
	if (endings > 0)
		return is_one_of(words.items[0], is_config ? "dlt dtl pgdlt" : "sources source");
	return is_config && strcmp(words.items[0], stem) == 0 &&
		   count_endings(&words, "txt json toml conf cfg ini") == words.count - 1;
}

/* Find what was meant to be dlt.yml or sources.yml.  The stem is the name without its ending. */
void
misnamed_check_yaml(const char *root, const char *stem)
{
	const char *real = file_find_yaml(root, stem);
	const char *misplaced = file_find_yaml(psprintf("%s/datasets", root), stem);
	Array names = list_names(root);

	array_each(char, name, &names)
	{
		if (text_equal(name, real) || !resembles_yaml(name, stem, real != NULL) ||
			file_is_folder(psprintf("%s/%s", root, name)))
			continue;
		if (real != NULL)
			finding_add(FINDING_MISNAMED, name, 1,
						psprintf("Move what it says into %s, and remove it.", real),
						"This file is not read, since there is %s.", real);
		else if (text_equal(name, psprintf("%s.yml", stem)) ||
				 text_equal(name, psprintf("%s.yaml", stem)))
			finding_add(FINDING_UNREADABLE, name, 1, "Mend the link, or remove it.",
						"This is a link to a file that cannot be reached.");
		else
			finding_add(FINDING_MISNAMED, name, 1, psprintf("Rename it to %s.yml.", stem),
						"This file is not read, since its name is not exactly %s.yml.", stem);
	}
	if (real == NULL && misplaced != NULL)
		finding_add(FINDING_MISPLACED, psprintf("datasets/%s", misplaced), 1,
					"Move it up, beside the folder datasets.", "This file is not read here.");
}

/* Call if the project has no folder named datasets. */
void
misnamed_check_datasets_folder(const char *root)
{
	Array names = list_names(root);

	array_each(char, name, &names)
	{
		Array words = words_of(name);

		if (is_one_of(texts_join(&words, ""), "datasets dataset") &&
			file_is_folder(psprintf("%s/%s", root, name)))
			finding_add(FINDING_MISNAMED, name, 1, "Rename it to datasets.",
						"This folder is not read, since its name is not exactly datasets.");
	}
}

/* Does a line near its start begin a dataset's statement? */
static bool
declares_dataset(const char *path)
{
	char head[HEAD_BYTES + 1] = {0};
	struct stat status;
	FILE *stream;
	Array lines;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return false;
	stream = fopen(path, "rb");
	if (stream == NULL)
		return false;
	head[fread(head, 1, HEAD_BYTES, stream)] = '\0';
	(void) fclose(stream);
	lines = texts_split(text_lower(head), "\r\n");
	array_each(char, line, &lines)
	{
		Array words = texts_split(line, " \t\xEF\xBB\xBF");

		if (words.count > 1 && strcmp(words.items[0], "create") == 0 &&
			is_one_of(words.items[1], "or streaming materialized view live"))
			return true;
	}
	return false;
}

/* The file is within datasets, and its name does not end in ".sql". */
void
misnamed_check_dataset(const char *root, const char *file)
{
	const char *name = strrchr(file, '/') + 1;
	Array words = words_of(name);

	if (is_spare(name))
		return;
	if (text_ends_with(text_lower(name), ".sql.txt"))
		finding_add(FINDING_MISNAMED, file, 1, "Take \".txt\" off its name.",
					"The name of a dataset's file ends in \".sql\".");
	else if (count_endings(&words, SQL_ENDINGS) > 0 ||
			 (strcmp(words.items[0], "readme") != 0 &&
			  declares_dataset(psprintf("%s/%s", root, file))))
		finding_add(FINDING_MISNAMED, file, 1,
					"Make its name end in \".sql\", or in \".bak\" to leave it out.",
					"The name of a dataset's file ends in \".sql\".");
}
