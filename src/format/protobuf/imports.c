/*
 * Gathering the files of a schema, under names that are safe to give to protoc.
 *
 * protoc takes the name in an import for a path, and always looks beside its own headers.  So each
 * import is resolved here, and its name is replaced with one that we chose.  That needs only the
 * tokens of the text, and parsing is left to protoc, which opens no import of a malformed file.
 *
 * A registry has a file either as text, or as the FileDescriptorProto in base64 that a client sent.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/document/translate.h"
#include "format/protobuf/builtin.h"
#include "format/protobuf/descriptor.h"
#include "format/protobuf/imports.h"
#include "format/protobuf/wire.h"
#include "format/value/bounds.h"
#include "util/compat.h"
#include "util/names.h"

/* protoc's parser has no limit of its own, and would run out of memory or stack. */
#define MAX_BRACES 100

#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

typedef struct Gathering
{
	const RegisteredSchema *schema;
	List *files;
	List *texts; /* beside each file, as the registry has it */
	const char *fault;
} Gathering;

static ProtoFile *
add_file(Gathering *self, const char *name, const char *text)
{
	ProtoFile *file = palloc(sizeof(ProtoFile));

	*file = (ProtoFile){name, psprintf("dlt-%d.proto", list_length(self->files))};
	initStringInfo(&file->contents);
	self->files = lappend(self->files, file);
	self->texts = lappend(self->texts, unconstify(char *, text));
	return file;
}

/*
 * Two files may refer to different versions of a third.  The writer was built with just one, and
 * the newest knows the most fields.
 */
static const char *
find_reference(const RegisteredSchema *schema, const char *name)
{
	const SchemaReference *newest = NULL;

	foreach_ptr(SchemaReference, reference, schema->references)
	{
		if (strcmp(string_as_utf8(reference->name), name) == 0 &&
			(newest == NULL || reference->version > newest->version))
			newest = reference;
	}
	return newest ? newest->text : NULL;
}

/* Return the safe name for an import, which is in UTF-8; or NULL after setting the fault. */
static const char *
resolve(Gathering *self, Slice imported)
{
	char *name = pnstrdup(imported.data, imported.length);
	const char *text;

	CHECK_FOR_INTERRUPTS();
	if (builtin_of_protoc(name) != NULL)
		return builtin_of_protoc(name);
	foreach_ptr(ProtoFile, file, self->files)
	{
		if (string_equal(file->name, name))
			return file->safe_name;
	}
	if ((text = find_reference(self->schema, name)) != NULL || (text = builtin_text(name)) != NULL)
		return add_file(self, name, text)->safe_name;
	self->fault =
		psprintf("it imports \"%s\", which is not among its references", imports_printable(name));
	return NULL;
}

/* The length of the comment, string, word or other character that the text starts with. */
static size_t
token_length(const char *text)
{
	const char *end;

	if (strncmp(text, "//", 2) == 0)
		return strcspn(text, "\n");
	if (strncmp(text, "/*", 2) == 0)
	{
		for (end = text + 2; *end != '\0'; end++)
		{
			if (end[0] == '*' && end[1] == '/')
				return end + 2 - text;
		}
		return end - text;
	}
	if (*text != '"' && *text != '\'')
		return Max(strspn(text, WORD_CHARACTERS), 1);
	for (end = text + 1; *end != '\0' && *end != *text; end++)
	{
		if (end[0] == '\\' && end[1] != '\0')
			end++;
	}
	return end - text + (*end != '\0');
}

/* Copy a file's text, and replace each string that follows the word "import". */
static void
copy_text(Gathering *self, const char *text, StringInfo out)
{
	bool is_in_import = false;
	bool has_meta = false;
	int depth = 0;
	int length;

	for (const char *at = text; *at != '\0'; at += length)
	{
		length = (int) token_length(at);
		depth += (*at == '{') - (*at == '}');
		if (depth > MAX_BRACES)
		{
			self->fault = psprintf("it is nested deeper than the limit of %d levels", MAX_BRACES);
			return;
		}
		if (is_in_import && length >= 2 && (*at == '"' || *at == '\''))
		{
			const char *safe_name = resolve(self, (Slice){at + 1, length - 2});

			if (safe_name == NULL)
				return;
			has_meta |= strncmp(at + 1, CONFLUENT_META, strlen(CONFLUENT_META)) == 0;
			appendStringInfo(out, "\"%s\"", safe_name);
			continue;
		}

		/* A field may be named "import" too, and have a string for its default. */
		if (length == (int) strlen("import") && strncmp(at, "import", length) == 0)
			is_in_import = true;
		else if (strchr(";={:", *at) != NULL)
			is_in_import = false;
		appendBinaryStringInfo(out, at, length);
	}

	/* Confluent's own parser takes its options without the import. */
	if (!has_meta && strstr(text, "(confluent.") != NULL)
		appendStringInfo(out, "\nimport \"%s\";\n",
						 resolve(self, (Slice){CONFLUENT_META, sizeof(CONFLUENT_META) - 1}));
}

static void
put_string(StringInfo out, int number, const char *text)
{
	wire_put_delimited(out, number, (Slice){text, (int) strlen(text)});
}

/* Copy a FileDescriptorProto as a set of one, and replace its own name and those that it imports.
 */
static void
copy_descriptor(Gathering *self, Slice descriptor, ProtoFile *file)
{
	WireInput input = wire_open(descriptor);
	StringInfoData copy;
	WireField field;

	initStringInfo(&copy);
	put_string(&copy, FILE_NAME, file->safe_name);
	for (const char *start = input.at; wire_next(&input, &field); start = input.at)
	{
		if (field.number == FILE_DEPENDENCY)
		{
			const char *safe_name = resolve(self, field.bytes);

			if (safe_name == NULL)
				return;
			put_string(&copy, FILE_DEPENDENCY, safe_name);
		}
		else if (field.number != FILE_NAME)
			appendBinaryStringInfo(&copy, start, (int) (input.at - start));
	}
	if (input.fault != NULL)
		self->fault = "it is neither the text of a .proto file nor its descriptor in base64";
	wire_put_delimited(&file->contents, SET_FILE, (Slice){copy.data, copy.len});
}

/* A name with question marks for all but printable ASCII, and cut short, for use in a fault. */
char *
imports_printable(const char *name)
{
	char *result = pnstrdup(name, MAXPGPATH);

	for (char *at = result; *at != '\0'; at++)
	{
		if (*at < ' ' || *at > '~')
			*at = '?';
	}
	return result;
}

/*
 * List the schema's own file, and then all that it imports directly or not, except for those that
 * protoc has.  Return NULL, or a phrase that says what is wrong.
 */
const char *
imports_gather(const RegisteredSchema *schema, List **files)
{
	Gathering self = {schema};
	size_t size = 0;

	(void) add_file(&self, NULL, schema->text);
	for (int i = 0; i < list_length(self.files) && self.fault == NULL; i++)
	{
		ProtoFile *file = list_nth(self.files, i);
		const char *text = list_nth(self.texts, i);
		Slice descriptor;

		if ((size += strlen(text)) > MEGABYTES(MAX_SCHEMA_MB))
			return psprintf("it is larger than the limit of %d MB", MAX_SCHEMA_MB);

		/* No text that declares anything is base64, since it has a brace or a semicolon. */
		file->is_descriptor = translate_base64(
			&(Field){FIELD_STRING, .value = text, .length = (int) strlen(text)}, &descriptor);
		if (file->is_descriptor)
			copy_descriptor(&self, descriptor, file);
		else
			copy_text(&self, string_as_utf8(text), &file->contents);
	}
	*files = self.files;
	return self.fault;
}
