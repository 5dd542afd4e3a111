/*
 * Acting as another role, under known settings.
 *
 * A definition must give the same rows whoever refreshes it, so every setting that can change
 * a result is either stored with the definition or fixed here.  An error needs no role_leave():
 * aborting the transaction or subtransaction restores both the role and the settings.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "util/compat.h"
#include "util/role.h"

static const char *const stored_settings[] = {
	"TimeZone",
	"DateStyle",
	"IntervalStyle",
	"lc_monetary",
	"lc_numeric",
	"lc_time",
	"default_text_search_config",
	"timezone_abbreviations",
};

static const char *const fixed_settings[][2] = {
	{"array_nulls", "on"},
	{"bytea_output", "hex"},
	{"extra_float_digits", "1"},
	{"gin_fuzzy_search_limit", "0"},
	{"jit", "off"},
	{"quote_all_identifiers", "off"},
	{"row_security", "on"},
	{"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"},
	{"xmlbinary", "base64"},
	{"xmloption", "content"},
};

/*
 * The settings to store with a definition, as "name=value".
 *
 * The definer's schemas stay on the path, for the bodies of their functions and triggers, but
 * behind pg_catalog, and with the temporary schema last.
 */
List *
role_current_settings(void)
{
	List *settings = NIL;
	StringInfoData path;

	for (size_t i = 0; i < lengthof(stored_settings); i++)
		settings = lappend(settings, psprintf("%s=%s", stored_settings[i],
											  GetConfigOption(stored_settings[i], false, false)));

	initStringInfo(&path);
	appendStringInfoString(&path, "search_path=pg_catalog");
	foreach_oid(schema, fetch_search_path(false))
	{
		if (schema != PG_CATALOG_NAMESPACE && !isAnyTempNamespace(schema))
			appendStringInfo(&path, ", %s", quote_identifier(get_namespace_name(schema)));
	}
	appendStringInfoString(&path, ", pg_temp");
	return lappend(settings, path.data);
}

/* Change a setting until the end of the present GUC nest level, as at the matching role_leave(). */
void
guc_override(const char *name, const char *value)
{
	/* A locale that a restored definition names may be missing here: warn and go on. */
	if (strcmp(GetConfigOption(name, false, false), value) != 0)
		(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
								 strncmp(name, "lc_", 3) == 0 ? WARNING : ERROR, false);
}

/* Have values written as text that reads back the same under any settings; see guc_override(). */
void
guc_use_portable_styles(void)
{
	guc_override("DateStyle", "ISO");
	guc_override("IntervalStyle", "postgres");
}

/* Become the role, as a restricted operation.  Without settings, only pg_catalog is searched. */
void
role_enter(Oid role, List *settings, SavedRole *saved)
{
	GetUserIdAndSecContext(&saved->user, &saved->security_context);
	SetUserIdAndSecContext(role, saved->security_context | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
	saved->guc_level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		guc_override(fixed_settings[i][0], fixed_settings[i][1]);
	if (settings == NIL)
		guc_override("search_path", "pg_catalog, pg_temp");
	foreach_ptr(char, setting, settings)
	{
		size_t name_length = strcspn(setting, "=");

		guc_override(pnstrdup(setting, name_length), setting + name_length + 1);
	}
}

static Oid
internal_owner(void)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACEOID, ObjectIdGetDatum(internal_schema()));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for schema %s", INTERNAL_SCHEMA);
	owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
	ReleaseSysCache(tuple);
	return owner;
}

/* Become the extension's owner, for DDL on our own objects.  Never run a user's text so. */
void
role_enter_internal(SavedRole *saved)
{
	role_enter(internal_owner(), NIL, saved);
	guc_override("default_tablespace", "");
	guc_override("default_table_access_method", "heap");
}

void
role_leave(const SavedRole *saved)
{
	AtEOXact_GUC(false, saved->guc_level);
	SetUserIdAndSecContext(saved->user, saved->security_context);
}

Oid
internal_schema(void)
{
	return get_namespace_oid(INTERNAL_SCHEMA, false);
}

/* Look up a relation in the internal schema.  InvalidOid if it, or the schema, is missing. */
Oid
internal_relation(const char *name)
{
	return get_relname_relid(name, get_namespace_oid(INTERNAL_SCHEMA, true));
}

/* Look up a function in the internal schema by name alone, since none is overloaded. */
Oid
internal_function(const char *name)
{
	Oid schema = internal_schema();
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid function = InvalidOid;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (form->pronamespace == schema)
			function = form->oid;
	}
	ReleaseSysCacheList(candidates);
	if (!OidIsValid(function))
		elog(ERROR, "function %s.%s is missing", INTERNAL_SCHEMA, name);
	return function;
}

/* The options of the role's user mapping for a foreign server, else of PUBLIC's, else none. */
List *
role_mapping_options(Oid role, Oid server)
{
	if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, role, server) &&
		!SearchSysCacheExists2(USERMAPPINGUSERSERVER, InvalidOid, server))
		return NIL;
	return GetUserMapping(role, server)->options;
}
