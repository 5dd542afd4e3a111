/*
 * Finding columns from the schemas that some messages name or carry.
 *
 * Only schemas count, and never the values.  The schema of the newest message gives the columns and
 * their types, and older ones add the columns that it lacks.  A message that has no schema, cannot
 * be read or is of another record type is passed over.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"

#include "format/message/shape.h"
#include "format/message/survey.h"
#include "util/compat.h"

/* Further schemas are passed over. */
#define MAX_SIGHTINGS 1000

/* A schema, and the newest message that has it. */
typedef struct Sighting
{
	uint64 hash;
	int64 timestamp;
	int64 offset;
	Inferred inferred;
} Sighting;

struct Survey
{
	MemoryContext context;
	MessageOptions options;
	MessageDecoder *decoder;
	List *sightings;
};

/* The survey lasts as long as the current memory context. */
Survey *
survey_create(const MessageOptions *options, SchemaFinder finder, void *arg)
{
	Survey *self = palloc0(sizeof(Survey));
	TupleDesc desc = CreateTemplateTupleDesc(1);
	MessageOptions opening = *options;

	self->context = CurrentMemoryContext;
	self->options = *options;

	/* The decoder makes no rows, so any column will do. */
	TupleDescInitEntry(desc, 1, VALUE_COLUMN, JSONBOID, -1, 0);
	opening.key_column = NULL;
	opening.reader = NO_DEFAULTS;
	self->decoder =
		message_decoder_create(&opening, message_add_columns(desc, options), NULL, finder, arg);
	return self;
}

static uint64
hash_schema(const Document *document, uint64 seed)
{
	Slice key;

	if (document->type == NULL)
		return seed;
	key = document->schema->key;
	seed = hash_bytes_extended((const uint8 *) key.data, key.length, seed);

	/* One schema may have several record types. */
	if (document->name == NULL)
		return seed;
	return hash_bytes_extended((const uint8 *) document->name, (int) strlen(document->name), seed);
}

static int
compare_newest_first(const ListCell *a, const ListCell *b)
{
	const Sighting *left = lfirst(a);
	const Sighting *right = lfirst(b);

	if (left->timestamp != right->timestamp)
		return left->timestamp > right->timestamp ? -1 : 1;
	return (left->offset < right->offset) - (left->offset > right->offset);
}

static void
note_schemas(Survey *self, const Message *message, const Document *value, const Document *key)
{
	uint64 hash = hash_schema(key, hash_schema(value, 0));
	MemoryContext previous;
	Sighting *new;

	foreach_ptr(Sighting, sighting, self->sightings)
	{
		if (sighting->hash != hash)
			continue;
		sighting->timestamp = Max(sighting->timestamp, message->timestamp);
		sighting->offset = Max(sighting->offset, message->offset);
		return;
	}
	if (list_length(self->sightings) == MAX_SIGHTINGS)
		return;
	previous = MemoryContextSwitchTo(self->context);
	new = palloc(sizeof(Sighting));
	*new = (Sighting){hash, message->timestamp, message->offset,
					  columns_of_types(value->type, key->type, &self->options)};
	self->sightings = lappend(self->sightings, new);
	MemoryContextSwitchTo(previous);
}

/* Call in a short-lived memory context. */
void
survey_add(Survey *self, const Message *message)
{
	Document key = {0};
	Document value;

	/* Debezium's heartbeats and the like have a schema, and no row. */
	if (message_open(self->decoder, message, &value,
					 columns_need_key(&self->options) ? &key : NULL) &&
		value.type != NULL && columns_can_be_taken(value.type, &self->options))
		note_schemas(self, message, &value, &key);
}

bool
survey_has_found(const Survey *self)
{
	return self->sightings != NIL;
}

/* The result has no descriptor if no schema was found. */
Inferred
survey_result(Survey *self)
{
	Inferred result = {NULL};

	list_sort(self->sightings, compare_newest_first);
	foreach_ptr(Sighting, sighting, self->sightings)
	{
		if (result.desc == NULL)
			result = sighting->inferred;
		else
		{
			result.desc = columns_add_unmatched(result.desc, sighting->inferred.desc);
			result.records = list_concat(result.records, sighting->inferred.records);
		}
	}
	return result;
}
