/*
 * Telling a developer's copies from production.
 *
 * pgdlt marks the schemas of a development target by their comment.  What is in them can always be
 * made again, so it gives way to whatever it reads outside that target.  Only a schema's owner can
 * set the mark, and it takes protection from nothing but that schema.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "commands/comment.h"
#include "utils/lsyscache.h"

#include "catalog/copies.h"
#include "util/names.h"

#define MARK_START "development target "
#define MARK_END " of pgdlt"

/* NULL unless the relation is in a development target. */
static char *
target_mark(Oid relid)
{
	char *comment = GetComment(get_rel_namespace(relid), NamespaceRelationId, 0);

	if (comment == NULL || strncmp(comment, MARK_START, strlen(MARK_START)) != 0 ||
		strcmp(comment + strlen(comment) - strlen(MARK_END), MARK_END) != 0)
		return NULL;
	return comment;
}

bool
copy_is_one(Oid relid)
{
	return target_mark(relid) != NULL;
}

/* Is the reader, a dataset or a view, in a development target that the relation is not in? */
bool
copy_gives_way(Oid reader, Oid relid)
{
	const char *mark = target_mark(reader);

	return mark != NULL && !string_equal(mark, target_mark(relid));
}
