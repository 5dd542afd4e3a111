/*
 * What functions, aggregates and operators add to a fingerprint.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_amproc.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "tsearch/ts_cache.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "ivm/depend/routine.h"
#include "ivm/depend/survey.h"
#include "util/compat.h"

/* Is it a built-in function that uses a configuration, the default one if it is given none? */
static bool
function_searches_text(Oid function)
{
	const char *name;

	if (function >= FirstGenbkiObjectId)
		return false;
	name = get_func_name(function);
	return strstr(name, "to_tsquery") != NULL || strcmp(name, "ts_headline") == 0 ||
		   (strstr(name, "to_tsvector") != NULL && strncmp(name, "array", 5) != 0) ||
		   strncmp(name, "ts_match_t", 10) == 0;
}

/* Note an operator family's support functions, which sorting and grouping call. */
void
survey_family(Survey *survey, Oid family)
{
	if (family < FirstNormalObjectId)
		return;
	foreach_ptr(FormData_pg_amproc, form, survey_cached_rows(AMPROCNUM, ObjectIdGetDatum(family)))
		(void) survey_function(form->amproc, survey);
}

void
survey_operator(Survey *survey, Oid opno)
{
	if (opno < FirstNormalObjectId)
		return;
	(void) survey_function(get_opcode(opno), survey);
	foreach_ptr(FormData_pg_amop, form, survey_cached_rows(AMOPOPID, ObjectIdGetDatum(opno)))
		survey_family(survey, form->amopfamily);
}

/* The users' functions, types and dictionaries that a word in a function's body may stand for. */
static void
add_objects_named(Survey *survey, const char *name)
{
	foreach_oid(function, routines_named(name, survey->schemas))
	{
		if (function_searches_text(function))
			survey_all_text_search(survey);
		else
			(void) survey_function(function, survey);
	}

	/* Variables are often named as tables are, and opening a table could wait for its lock. */
	foreach_ptr(FormData_pg_type, form, survey_cached_rows(TYPENAMENSP, CStringGetDatum(name)))
	{
		if (list_member_oid(survey->schemas, form->typnamespace) &&
			(form->typtype != TYPTYPE_COMPOSITE ||
			 get_rel_relkind(form->typrelid) == RELKIND_COMPOSITE_TYPE))
			survey_type(survey, form->oid);
	}
	foreach_ptr(FormData_pg_ts_dict, form, survey_cached_rows(TSDICTNAMENSP, CStringGetDatum(name)))
	{
		if (list_member_oid(survey->schemas, form->dictnamespace))
			survey_dictionary(survey, form->oid);
	}
}

/* Dynamic SQL may call any function.  Many of those have dynamic SQL too, so list them once. */
static void
add_all_functions(Survey *survey)
{
	if (survey->has_all_functions)
		return;
	survey->has_all_functions = true;
	foreach_ptr(FormData_pg_proc, form,
				survey_rows_from(ProcedureRelationId, ProcedureOidIndexId, FirstNormalObjectId))
	{
		if (routine_is_interpreted(form->oid) && schema_is_lasting(form->pronamespace))
			(void) survey_function(form->oid, survey);
	}
}

/* What a body that is given as a string may use. */
static void
add_string_body(Survey *survey, const Body *body)
{
	survey->schemas = list_union_oid(survey->schemas, body->schemas);
	survey->has_zoned_type = survey->may_use_zone = true;
	survey_collation(survey, DEFAULT_COLLATION_OID);
	foreach_ptr(char, word, body->words)
		add_objects_named(survey, word);
	foreach_ptr(FormData_pg_operator, form,
				survey_rows_from(OperatorRelationId, OperatorOidIndexId, FirstNormalObjectId))
	{
		if (routine_is_interpreted(form->oprcode) &&
			list_member_oid(survey->schemas, form->oprnamespace) &&
			(body->is_dynamic || strstr(body->text, NameStr(form->oprname)) != NULL))
			survey_operator(survey, form->oid);
	}

	/* A cast may be implicit, and then leaves no word. */
	foreach_ptr(FormData_pg_cast, form,
				survey_rows_from(CastRelationId, CastOidIndexId, FirstNormalObjectId))
	{
		if (!routine_is_interpreted(form->castfunc))
			continue;
		survey_note(survey, psprintf("cast by %s", format_procedure_qualified(form->castfunc)));
		(void) survey_function(form->castfunc, survey);
	}
	if (body->is_dynamic)
		add_all_functions(survey);
}

/* Note all that CREATE OR REPLACE AGGREGATE may change. */
static void
add_aggregate_details(Survey *survey, Oid aggregate)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	const Oid parts[] = {form->aggtransfn,	form->aggfinalfn,	 form->aggcombinefn,
						 form->aggserialfn, form->aggdeserialfn, form->aggmtransfn,
						 form->aggmfinalfn, form->aggminvtransfn};
	const AttrNumber starts[] = {Anum_pg_aggregate_agginitval, Anum_pg_aggregate_aggminitval};
	StringInfoData fact;

	initStringInfo(&fact);
	appendStringInfo(&fact, "aggregate %s %s", format_procedure_qualified(aggregate),
					 OidIsValid(form->aggsortop) ? format_operator_qualified(form->aggsortop) : "");
	for (size_t i = 0; i < lengthof(parts); i++)
	{
		appendStringInfo(&fact, ",%s",
						 OidIsValid(parts[i]) ? format_procedure_qualified(parts[i]) : "");
		(void) survey_function(parts[i], survey);
	}
	for (size_t i = 0; i < lengthof(starts); i++)
	{
		bool is_null;
		Datum value = SysCacheGetAttr(AGGFNOID, tuple, starts[i], &is_null);

		appendStringInfo(&fact, ",%s",
						 is_null ? "" : quote_literal_cstr(TextDatumGetCString(value)));
	}
	survey_note(survey, fact.data);
	survey_operator(survey, form->aggsortop);
}

static void
add_argument_defaults(Survey *survey, Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	bool is_null;
	Datum defaults = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_proargdefaults, &is_null);

	if (!is_null)
		(void) survey_node(stringToNode(TextDatumGetCString(defaults)), survey);
}

bool
survey_function(Oid function, void *arg)
{
	Survey *survey = arg;
	Body *body;

	survey->may_use_zone |= function_may_use_time_zone(function);

	/* Of a built-in function's forms, the one that is given no configuration is the stable one. */
	if (survey_wants_details(survey) && OidIsValid(function) && function_searches_text(function) &&
		func_volatile(function) != PROVOLATILE_IMMUTABLE)
		survey_config(survey, getTSCurrentConfig(false));

	/* The query does not depend on a function that a body only names, so that one may be gone. */
	if (function < FirstNormalObjectId || !survey_is_first_sight(survey, KIND_FUNCTION, function) ||
		!SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(function)))
		return false;
	if (get_func_prokind(function) == PROKIND_AGGREGATE)
	{
		foreach_oid(part, routine_parts(function))
			(void) survey_function(part, survey);
		if (survey_wants_details(survey))
			add_aggregate_details(survey, function);
		return false;
	}
	survey_note(survey, TextDatumGetCString(
							DirectFunctionCall1(pg_get_functiondef, ObjectIdGetDatum(function))));
	if (survey_wants_details(survey))
		add_argument_defaults(survey, function);

	body = routine_body(function);
	if (body != NULL && body->tree != NULL)
		(void) survey_node(body->tree, survey);
	else if (body != NULL && survey_wants_details(survey))
		add_string_body(survey, body);
	return false;
}
