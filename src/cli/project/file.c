/*
 * Reading and writing whole files of text.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "mb/pg_wchar.h"

#include "cli/project/file.h"
#include "cli/project/finding.h"
#include "cli/util/output.h"
#include "cli/util/text.h"

#define MAX_FILE_MB 16
#define BOM "\xEF\xBB\xBF"

bool
file_is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* The name of the file with either of YAML's endings, or NULL. */
const char *
file_find_yaml(const char *folder, const char *stem)
{
	if (access(psprintf("%s/%s.yml", folder, stem), F_OK) == 0)
		return psprintf("%s.yml", stem);
	if (access(psprintf("%s/%s.yaml", folder, stem), F_OK) == 0)
		return psprintf("%s.yaml", stem);
	return NULL;
}

int
line_at(const char *text, size_t offset)
{
	int line = 1;

	for (size_t i = 0; i < offset && text[i] != '\0'; i++)
		line += text[i] == '\n';
	return line;
}

static char *
read_bytes(const char *path, const char *file, int *length)
{
	struct stat status;
	FILE *stream;
	char *bytes;

	if (stat(path, &status) == 0 &&
		(!S_ISREG(status.st_mode) || status.st_size > MAX_FILE_MB * 1024 * 1024))
	{
		finding_add(FINDING_UNREADABLE, file, 1, "Move it out of the project.",
					"This is not a plain file of at most %d MB.", MAX_FILE_MB);
		return NULL;
	}
	stream = fopen(path, "rb");
	if (stream == NULL)
	{
		finding_add(FINDING_UNREADABLE, file, 1, "Make it a file that you may read.",
					"The file could not be opened: %m.");
		return NULL;
	}
	bytes = pg_malloc0(status.st_size + 1);
	*length = (int) fread(bytes, 1, status.st_size, stream);
	if (ferror(stream) || fclose(stream) != 0)
		fail(EXIT_FAILURE, NULL, "could not read file \"%s\": %m", path);
	return bytes;
}

/*
 * The text without a BOM, and with each line ending in LF, so that a checkout on Windows means the
 * same as any other.  NULL, with a finding, if the file is not UTF-8.
 */
char *
file_read_text(const char *root, const char *file)
{
	int length;
	const char *bytes = read_bytes(psprintf("%s/%s", root, file), file, &length);
	int valid = bytes ? pg_encoding_verifymbstr(PG_UTF8, bytes, length) : 0;

	if (bytes == NULL)
		return NULL;
	if (valid < length)
	{
		finding_add(FINDING_UNREADABLE, file, line_at(bytes, valid), "Save the file as UTF-8.",
					"The byte 0x%02X is not text in UTF-8.", (uint8) bytes[valid]);
		return NULL;
	}
	bytes += text_starts_with(bytes, BOM) ? strlen(BOM) : 0;
	return text_replace(text_replace(bytes, "\r\n", "\n"), "\r", "\n");
}

/* A failure ends pgdlt. */
void
file_write(const char *path, const char *text)
{
	FILE *stream = fopen(path, "w");

	if (stream == NULL || fputs(text, stream) == EOF || fclose(stream) != 0)
		fail(EXIT_FAILURE, NULL, "could not write file \"%s\": %m", path);
}
