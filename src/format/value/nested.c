/*
 * Making arrays and composite values from nested JSON, such as to_jsonb() makes of them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"

#include "format/value/bounds.h"
#include "format/value/convert_types.h"
#include "format/value/json.h"
#include "format/value/matcher.h"
#include "util/desc.h"

typedef struct ArrayMaker
{
	Converter *element;
	bool has_dimensions; /* an inner array is a further dimension, and not an element */
	ArrayBuildState *state;
	int dimensions; /* 0 until the first element is met */
	int lengths[MAXDIM];
} ArrayMaker;

static bool
convert_part(Converter *converter, const Field *field, Datum *value, bool *is_null)
{
	Fit fit = convert_field(converter, field, converter->stated, value);

	*is_null = fit == FIT_NULL;
	return fit == FIT_VALUE || fit == FIT_NULL;
}

static bool
add_element(ArrayMaker *maker, const Field *field, int dimensions)
{
	Datum value = 0;
	bool is_null;

	if (maker->dimensions == 0)
		maker->dimensions = dimensions;
	if (maker->dimensions != dimensions || maker->state->nelems == MAX_ARRAY_ELEMENTS ||
		!convert_part(maker->element, field, &value, &is_null))
		return false;
	(void) accumArrayResult(maker->state, value, is_null, maker->element->type,
							CurrentMemoryContext);
	return true;
}

static bool
add_elements(ArrayMaker *maker, const Field *array, int level)
{
	Record elements;

	CHECK_FOR_INTERRUPTS();
	if (level == MAXDIM || !json_elements(array, &elements) || (level > 0 && elements.count == 0) ||
		(maker->lengths[level] != 0 && maker->lengths[level] != elements.count))
		return false;
	maker->lengths[level] = elements.count;
	for (int i = 0; i < elements.count; i++)
	{
		const Field *field = &elements.fields[i];
		bool fits;

		if (maker->has_dimensions && json_is_array(field))
			fits = add_elements(maker, field, level + 1);
		else
			fits = add_element(maker, field, level + 1);
		if (!fits)
			return false;
	}
	pfree(elements.fields);
	return true;
}

Fit
nested_to_array(Converter *self, const Field *field, Datum *value)
{
	const Converter *base = self->element->base ? self->element->base : self->element;
	ArrayMaker maker = {self->element, base->family != FAMILY_JSON && base->element == NULL,
						initArrayResult(self->element->type, CurrentMemoryContext, false)};
	int lower_bounds[MAXDIM];

	if (!add_elements(&maker, field, 0))
		return FIT_NONE;
	for (int i = 0; i < MAXDIM; i++)
		lower_bounds[i] = 1;
	*value = makeMdArrayResult(maker.state, maker.dimensions, maker.lengths, lower_bounds,
							   CurrentMemoryContext, false);
	return FIT_VALUE;
}

/* The attribute that has just this name, or else the first that it matches as a field; or -1. */
static int
find_attribute(TupleDesc desc, const char *name)
{
	int index = column_index(desc, name);
	const char *key;

	if (index >= 0)
		return index;
	key = field_key(name, (int) strlen(name));
	for (int i = 0; i < desc->natts; i++)
	{
		const char *other = NameStr(TupleDescAttr(desc, i)->attname);

		if (!TupleDescAttr(desc, i)->attisdropped &&
			strcmp(key, field_key(other, (int) strlen(other))) == 0)
			return i;
	}
	return -1;
}

/* Make a composite value of an object's members.  An attribute that has no member is null. */
Fit
nested_to_composite(Converter *self, const Field *field, Datum *value)
{
	int count = self->desc->natts;
	const Field **given = palloc0(sizeof(Field *) * count);
	Datum *values = palloc0(sizeof(Datum) * count);
	bool *nulls = palloc(sizeof(bool) * count);
	Record members;

	if (!json_members(field, &members))
		return FIT_NONE;
	for (int i = 0; i < members.count; i++)
	{
		int index = find_attribute(self->desc, members.fields[i].name);

		CHECK_FOR_INTERRUPTS();

		/* A file must lose nothing, so only a message may have a member that is unknown. */
		if (index < 0 && self->is_of_message)
			continue;
		if (index < 0 || given[index] != NULL)
			return FIT_NONE;
		given[index] = &members.fields[i];
	}
	for (int i = 0; i < count; i++)
	{
		nulls[i] = true;
		if (self->attributes[i] != NULL &&
			!convert_part(self->attributes[i], given[i] ? given[i] : &(Field){FIELD_NULL},
						  &values[i], &nulls[i]))
			return FIT_NONE;
	}
	pfree(members.fields);
	*value = HeapTupleGetDatum(heap_form_tuple(self->desc, values, nulls));
	return FIT_VALUE;
}
