/*
 * What types add to a fingerprint.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "ivm/depend/survey.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"

static void
add_enum(Survey *survey, Oid type)
{
	List *labels = survey_cached_rows(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	StringInfoData fact;

	/*
	 * Labels come in the order of their names, so a swap would not show but for their places.
	 * Unlike enumsortorder, a place is the same after a restore.
	 */
	initStringInfo(&fact);
	foreach_ptr(FormData_pg_enum, label, labels)
	{
		int place = 0;

		foreach_ptr(FormData_pg_enum, other, labels)
			place += other->enumsortorder < label->enumsortorder;
		appendStringInfo(&fact, " %s %d", NameStr(label->enumlabel), place);
	}
	survey_note(survey, fact.data);
}

/*
 * Note a domain's constraints.  A new one makes a query fail that converts a value which it
 * forbids.
 */
void
survey_domain_checks(Survey *survey, Oid type)
{
	DomainConstraintRef *domain;

	if (get_typtype(type) != TYPTYPE_DOMAIN ||
		!survey_is_first_sight(survey, KIND_DOMAIN_CHECKS, type))
		return;
	domain = palloc(sizeof(DomainConstraintRef));
	InitDomainConstraintRef(type, domain, CurrentMemoryContext, false);
	foreach_node(DomainConstraintState, constraint, domain->constraints)
	{
		Node *check = (Node *) constraint->check_expr;

		survey_note(survey,
					psprintf("domain %s %s", format_type_be_qualified(type),
							 check ? deparse_expression(check, NIL, false, false) : "NOT NULL"));
		(void) survey_node(check, survey);
	}
}

static void
add_row_type(Survey *survey, Oid type)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);

	survey->result->relations = lappend_oid(survey->result->relations, get_typ_typrelid(type));
	survey_note(survey, names_join(column_names(desc)));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->attisdropped)
			continue;
		survey_type(survey, column->atttypid);
		if (!survey_wants_details(survey))
			continue;
		survey_note(
			survey,
			psprintf("%s.%s %s", format_type_be_qualified(type), NameStr(column->attname),
					 column_type_sql(column->atttypid, column->atttypmod, column->attcollation)));
		survey_collation(survey, column->attcollation);
	}
}

/* What the server looks up by a value's type as it runs: how to compare it, and to write JSON. */
static void
add_type_details(Survey *survey, Oid type)
{
	const TypeCacheEntry *entry =
		lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_OPFAMILY);

	survey_family(survey, entry->btree_opf);
	survey_family(survey, entry->hash_opf);
	if (type_is_multirange(type))
		survey_type(survey, get_multirange_range(type));
	if (type_is_range(type))
	{
		survey_type(survey, get_range_subtype(type));
		survey_collation(survey, get_range_collation(type));
	}
	foreach_ptr(FormData_pg_cast, form,
				survey_cached_rows(CASTSOURCETARGET, ObjectIdGetDatum(type)))
	{
		if (form->casttarget != JSONOID || !OidIsValid(form->castfunc))
			continue;
		survey_note(survey, psprintf("cast by %s", format_procedure_qualified(form->castfunc)));
		(void) survey_function(form->castfunc, survey);
	}
}

/* The type under all layers of domains and arrays.  A change to any layer calls for a new look. */
static Oid
innermost_type(Survey *survey, Oid type)
{
	for (;;)
	{
		Oid inner = get_element_type(type);

		if (type >= FirstNormalObjectId)
			survey->result->types = list_append_unique_oid(survey->result->types, type);
		if (get_typtype(type) == TYPTYPE_DOMAIN)
		{
			HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));

			inner = ((Form_pg_type) GETSTRUCT(tuple))->typbasetype;
		}
		if (!OidIsValid(inner))
			return type;
		type = inner;
	}
}

/* Note a type.  The names in an enum or a row type count, since they show in its text and JSON. */
void
survey_type(Survey *survey, Oid type)
{
	type = innermost_type(survey, type);
	if (!survey_is_first_sight(survey, KIND_TYPE, type))
		return;
	survey->has_zoned_type |= type_has_time_zone(type);
	if (survey_wants_details(survey) && (type == REGCONFIGOID || type == REGDICTIONARYOID))
		survey_all_text_search(survey);
	if (type < FirstNormalObjectId)
		return;
	if (type_is_enum(type))
		add_enum(survey, type);
	else if (type_is_rowtype(type))
		add_row_type(survey, type);
	if (survey_wants_details(survey))
		add_type_details(survey, type);
}
