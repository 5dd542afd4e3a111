/*
 * The paths that read_files takes, with their wildcards.
 *
 * A pattern that matches a folder matches all that is below it.  A name with wildcards ignores
 * case, so that *.csv does not pass over what Windows has saved as .CSV.  Hidden and temporary
 * files, and those that start with an underscore, match only a name that is itself written so.
 */
#include "postgres.h"

#include <fnmatch.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "source/files/pattern.h"
#include "util/compat.h"
#include "util/names.h"

#define MAX_CHOICES 1000
#define ANY_FOLDERS "**"
#define MAX_ANY_FOLDERS 3 /* matching takes the depth to this power */

static bool
has_wildcard(const char *name)
{
	return strpbrk(name, "*?[\\") != NULL;
}

/* Spark and Hadoop keep unfinished work under such names.  A folder such as _day=1 is of data. */
static bool
is_job_metadata(const char *name)
{
	return *name == '_' && strchr(name, '=') == NULL;
}

static bool
is_hidden_or_temporary(const char *name)
{
	static const char *const endings[] = {".tmp",	   ".part",		  ".partial",
										  ".filepart", ".crdownload", "._COPYING_"};
	const char *ending = strrchr(name, '.');

	for (size_t i = 0; ending != NULL && i < lengthof(endings); i++)
	{
		if (pg_strcasecmp(ending, endings[i]) == 0)
			return true;
	}
	return *name == '.' || strncmp(name, "~$", 2) == 0 || strcmp(name, "lost+found") == 0 ||
		   pg_strcasecmp(name, "desktop.ini") == 0 || pg_strcasecmp(name, "Thumbs.db") == 0;
}

static bool
is_ignored(const char *name)
{
	return is_job_metadata(name) || is_hidden_or_temporary(name);
}

static void
refuse_path(const char *path, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot read path \"%s\"", path), errdetail("%s", detail),
			errhint("Give a volume and a path within it, as in 'landing/orders/*.csv'."));
}

static List *
split_names(const char *text, const char *path)
{
	List *names = NIL;
	char *rest = NULL;
	int any_folders = 0;

	for (char *name = strtok_r(pstrdup(text), "/", &rest); name != NULL;
		 name = strtok_r(NULL, "/", &rest))
	{
		if (strcmp(name, "..") == 0)
			refuse_path(path, "It cannot leave its volume, so it cannot have \"..\" in it.");
		if (strcmp(name, ANY_FOLDERS) == 0 && ++any_folders > MAX_ANY_FOLDERS)
			refuse_path(path,
						psprintf("It has " ANY_FOLDERS " more than %d times.", MAX_ANY_FOLDERS));
		if (strcmp(name, ".") != 0)
			names = lappend(names, name);
	}
	return names;
}

/* Add a choice for each way through the braces, innermost first. */
static void
expand(Pattern *pattern, const char *text, const char *path)
{
	const char *open = NULL;
	const char *close = text;
	bool has_comma = false;

	check_stack_depth();

	/* Find the first innermost pair of braces that holds a comma. */
	for (; *close != '\0'; close++)
	{
		if (*close == '{')
		{
			open = close;
			has_comma = false;
		}
		else if (*close == ',')
			has_comma = true;
		else if (*close == '}' && open != NULL && has_comma)
			break;
		else if (*close == '}')
			open = NULL;
	}
	if (*close == '\0' || open == NULL)
	{
		if (list_length(pattern->choices) == MAX_CHOICES)
			refuse_path(path, psprintf("Its braces give more than %d choices.", MAX_CHOICES));
		pattern->choices = lappend(pattern->choices, split_names(text, path));
		return;
	}
	for (const char *item = open + 1; item <= close; item += strcspn(item, ",}") + 1)
		expand(pattern,
			   psprintf("%s%s%s", pnstrdup(text, open - text), pnstrdup(item, strcspn(item, ",}")),
						close + 1),
			   path);
}

Pattern *
pattern_parse(const char *path)
{
	Pattern *pattern = palloc0(sizeof(Pattern));
	size_t length = strcspn(path, "/");

	if (strlen(path) >= MAXPGPATH)
		refuse_path(pnstrdup(path, pg_mbcliplen(path, MAXPGPATH, NAMEDATALEN)), "It is too long.");
	pattern->volume = pnstrdup(path, length);
	if (length == 0 || strcmp(pattern->volume, "..") == 0)
		refuse_path(path, "It does not start with a volume.");
	expand(pattern, path + length, path);
	return pattern;
}

/* The pattern for the files of a log in a folder, whose own path is taken as it stands. */
Pattern *
pattern_in_folder(const char *volume, const char *folder, const char *files)
{
	Pattern *pattern = palloc0(sizeof(Pattern));
	List *names = NIL;
	char *rest = NULL;

	for (char *name = strtok_r(pstrdup(folder), "/", &rest); name != NULL;
		 name = strtok_r(NULL, "/", &rest))
		names = lappend(names, name);
	pattern->volume = pstrdup(volume);
	pattern->literal_count = list_length(names);
	pattern->is_for_log = true;
	pattern->choices = list_make1(lappend(names, pstrdup(files)));
	return pattern;
}

/* The paths without wildcards under which all matches are. */
List *
pattern_starts(const Pattern *pattern)
{
	List *starts = NIL;

	foreach_ptr(List, names, pattern->choices)
	{
		int count = pattern->literal_count;

		while (count < list_length(names) && !has_wildcard(list_nth(names, count)))
			count++;
		starts = strings_add(starts, strings_join(list_copy_head(names, count), "/"));
	}
	return starts;
}

static bool
name_matches(const char *wanted, const char *name)
{
	if (strcmp(wanted, name) == 0)
		return true;
	if (!has_wildcard(wanted) || (is_job_metadata(name) && *wanted != '_') ||
		(is_hidden_or_temporary(name) && !is_hidden_or_temporary(wanted)))
		return false;
	return fnmatch(wanted, name, FNM_CASEFOLD) == 0;
}

/* Match what is left of a path against a choice's names from this one on. */
static PathMatch
match_rest(const List *names, int index, const char *path)
{
	const char *wanted = index < list_length(names) ? list_nth(names, index) : NULL;
	char name[MAX_FILE_NAME_BYTES + 1];
	size_t length = strcspn(path, "/");
	const char *rest = path + length + (path[length] == '/');
	PathMatch best;
	PathMatch deeper;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (*path == '\0')
		return wanted == NULL ? PATH_MATCHES : PATH_MAY_LEAD;
	strlcpy(name, path, Min(length + 1, sizeof(name)));

	/* In an object's key, "", "." and ".." may stand between slashes.  They are no folders. */
	if (length <= 2 && strspn(name, ".") == length)
		return match_rest(names, index, rest);
	if (wanted == NULL)
		return is_ignored(name) ? PATH_DIFFERS : match_rest(names, index, rest);
	if (strcmp(wanted, ANY_FOLDERS) != 0)
		return name_matches(wanted, name) ? match_rest(names, index + 1, rest) : PATH_DIFFERS;

	/* ** stands for no folder, or else takes this one and goes on. */
	best = match_rest(names, index + 1, path);
	if (best == PATH_MATCHES || is_ignored(name))
		return best;
	deeper = match_rest(names, index, rest);
	return Max(best, deeper);
}

/* The path is within the volume. */
PathMatch
pattern_match(const Pattern *pattern, const char *path)
{
	PathMatch best = PATH_DIFFERS;

	foreach_ptr(List, names, pattern->choices)
	{
		PathMatch match = match_rest(names, 0, path);

		best = Max(best, match);
	}
	return best;
}

/* Is one of the paths the other, or a folder above it?  The empty path is the volume. */
static bool
paths_overlap(const char *a, const char *b)
{
	size_t length = Min(strlen(a), strlen(b));
	const char *longer = strlen(a) > length ? a : b;

	return strncmp(a, b, length) == 0 &&
		   (length == 0 || longer[length] == '\0' || longer[length] == '/');
}

/*
 * Can two patterns match the same file?  A flow knows its files by their paths, so a wider or
 * narrower pattern loads none of them again.
 */
bool
patterns_overlap(const Pattern *a, const Pattern *b)
{
	if (strcmp(a->volume, b->volume) != 0)
		return false;
	foreach_ptr(char, a_start, pattern_starts(a))
	{
		foreach_ptr(char, b_start, pattern_starts(b))
		{
			if (paths_overlap(a_start, b_start))
				return true;
		}
	}
	return false;
}
