/*
 * Finding what the "$ref" of a JSON Schema refers to.
 *
 * A reference is a URI, but nothing is ever fetched by it.  It can lead only into the schema itself
 * and into those that the registry lists as its references.
 */
#include "postgres.h"

#include "common/string.h"

#include "format/document/translate.h"
#include "format/json/reference.h"
#include "format/value/bounds.h"
#include "format/value/json.h"
#include "format/value/number.h"
#include "util/compat.h"
#include "util/names.h"

/* An object's member, which is a null without JSON if there is none. */
static Field
find_member(Resolver *self, const Field *object, const char *name)
{
	Field member;

	self->work += object->json_length;
	(void) json_pick(object, &name, 1, &member);
	return member;
}

/* Before draft 6 the keyword was "id". */
static char *
find_id(Resolver *self, const Field *schema)
{
	Field id = find_member(self, schema, "$id");
	char *text;

	if (id.json == NULL)
		id = find_member(self, schema, "id");
	text = json_string(&id);
	if (text != NULL && pg_str_endswith(text, "#"))
		text[strlen(text) - 1] = '\0';
	return text;
}

static Resource *
make_resource(Resolver *self, const char *name, const Field *json)
{
	Resource *resource = palloc(sizeof(Resource));

	*resource = (Resource){name, find_id(self, json), *json};
	return resource;
}

static bool
add_resource(Resolver *self, const char *name, const char *text)
{
	int length = (int) strlen(text);
	Field json;

	if (!pg_verifymbstr(text, length, true) || !json_read(text, length, &json, NULL))
		return false;
	self->resources = lappend(self->resources, make_resource(self, name, &json));
	return true;
}

/* Returns NULL, or a phrase that says what is wrong.  The schema must outlast the resolver. */
const char *
resolver_init(Resolver *self, const RegisteredSchema *schema)
{
	size_t bytes = strlen(schema->text);

	*self = (Resolver){NIL};
	if (!add_resource(self, NULL, schema->text))
		return "it is not JSON";
	foreach_ptr(SchemaReference, reference, schema->references)
	{
		bytes += strlen(reference->text);
		if (!add_resource(self, reference->name, reference->text))
			return "a schema that it refers to is not JSON";
	}
	if (bytes > (size_t) MEGABYTES(MAX_SCHEMA_MB))
		return psprintf("it is larger than the limit of %d MB", MAX_SCHEMA_MB);
	return NULL;
}

/* Is one URI the other, or the other made absolute?  The first may be NULL. */
static bool
is_same_path(const char *uri, const char *other)
{
	if (uri == NULL)
		return false;
	uri += strspn(uri, "./");
	other += strspn(other, "./");
	return strcmp(uri, other) == 0 || pg_str_endswith(uri, psprintf("/%s", other)) ||
		   pg_str_endswith(other, psprintf("/%s", uri));
}

/* The one registered schema that the URI names, or NULL. */
static const Resource *
find_registered(Resolver *self, const char *uri, bool is_exact)
{
	const Resource *found = NULL;

	foreach_ptr(Resource, resource, self->resources)
	{
		bool is_named;

		self->work += (int64) strlen(uri) + (resource->id ? (int64) strlen(resource->id) : 0);
		if (is_exact)
			is_named = string_equal(resource->name, uri) || string_equal(resource->id, uri);
		else
			is_named = is_same_path(resource->name, uri) || is_same_path(resource->id, uri);
		if (is_named && found != NULL)
			return NULL;
		if (is_named)
			found = resource;
	}
	return found;
}

/* Find the definition that has this id.  An id such as "#name" is also that of an "$anchor". */
static bool
find_definition(Resolver *self, const Resource *base, const char *id, Field *target)
{
	static const char *const places[] = {"$defs", "definitions"};

	for (size_t i = 0; i < lengthof(places); i++)
	{
		Field place = find_member(self, &base->json, places[i]);
		Record definitions;

		(void) json_members(&place, &definitions);
		self->work += (int64) sizeof(Field) * definitions.count;
		for (int j = 0; j < definitions.count; j++)
		{
			Field anchor = find_member(self, &definitions.fields[j], "$anchor");

			*target = definitions.fields[j];
			if (string_equal(find_id(self, target), id) ||
				(*id == '#' && string_equal(json_string(&anchor), id + 1)))
				return true;
		}
		pfree(definitions.fields);
	}
	return false;
}

/* Undo the escapes of a URI, and those of a JSON pointer, in one of its steps. */
static char *
unescape_step(const char *step, int length)
{
	StringInfoData name;

	initStringInfo(&name);
	for (int i = 0; i < length; i++)
	{
		Slice byte;

		if (step[i] == '%' && i + 2 < length && translate_hex(step + i + 1, 2, &byte))
		{
			appendStringInfoChar(&name, *byte.data);
			i += 2;
		}
		else if (step[i] == '~' && (step[i + 1] == '0' || step[i + 1] == '1'))
			appendStringInfoChar(&name, step[++i] == '0' ? '~' : '/');
		else
			appendStringInfoChar(&name, step[i]);
	}
	return name.data;
}

/* Follow a JSON pointer (RFC 6901) from the target. */
static bool
follow_pointer(Resolver *self, const char *pointer, Field *target)
{
	while (*pointer == '/' && target->json != NULL)
	{
		int length = (int) strcspn(++pointer, "/");
		char *step = unescape_step(pointer, length);
		Record elements;
		int64 index;

		if (!json_elements(target, &elements))
			*target = find_member(self, target, step);
		else if (number_to_int64(pointer, length, &index) && index >= 0 && index < elements.count)
		{
			self->work += target->json_length;
			*target = elements.fields[index];
		}
		else
			return false;
		pfree(elements.fields);
		pfree(step);
		pointer += length;
	}
	return target->json != NULL;
}

/*
 * Find the target of a reference that stands in the base, and change the base to that of the
 * target.  Returns false if there is none, or if several could be meant.
 */
bool
resolver_find(Resolver *self, const char *reference, const Resource **base, Field *target)
{
	const char *fragment = reference + strcspn(reference, "#");
	const char *uri = pnstrdup(reference, fragment - reference);

	if (*uri != '\0')
	{
		const Resource *found = find_registered(self, uri, true);

		if (found == NULL && (find_definition(self, *base, uri, target) ||
							  find_definition(self, linitial(self->resources), uri, target)))
			found = make_resource(self, NULL, target);
		if (found == NULL && (found = find_registered(self, uri, false)) == NULL)
			return false;
		*base = found;
	}
	*target = (*base)->json;
	if (*fragment == '\0' || fragment[1] == '\0')
		return true;
	if (fragment[1] == '/')
		return follow_pointer(self, fragment + 1, target);
	return find_definition(self, *base, fragment, target);
}
