/*
 * What collations and text search objects add to a fingerprint.
 *
 * Functions that use them are marked immutable, though their results change with ALTER TEXT SEARCH,
 * with a dictionary's files, and with the locale of the database that a dump is restored into.
 * A description holds no OIDs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "tsearch/ts_cache.h"
#include "tsearch/ts_public.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "ivm/depend/routine.h"
#include "ivm/depend/survey.h"
#include "util/compat.h"

typedef struct LoadedDictionary
{
	Oid dictionary;
	uint64 hash; /* of its description when this process last loaded it */
} LoadedDictionary;

/* In TopMemoryContext. */
static List *loaded_dictionaries = NIL;

static HeapTuple
find_row(int cache, Oid object)
{
	HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(object));

	if (tuple == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("collation or text search object with OID %u does not exist", object));
	return tuple;
}

/* A text column of a catalog; empty if it is null, or if this server version lacks it. */
static char *
optional_text(int cache, HeapTuple tuple, const char *prefix, const char *name)
{
	AttrNumber column = get_attnum(tuple->t_tableOid, psprintf("%s%s", prefix, name));
	bool is_null = true;
	Datum value = column > 0 ? SysCacheGetAttr(cache, tuple, column, &is_null) : (Datum) 0;

	return is_null ? "" : TextDatumGetCString(value);
}

/*
 * Describe a collation, with the version of its library, since an upgrade of that may change
 * orders.
 */
static char *
collation_describe(Oid collation)
{
	bool is_default = collation == DEFAULT_COLLATION_OID;
	int cache = is_default ? DATABASEOID : COLLOID;
	const char *prefix = is_default ? "dat" : "coll";
	HeapTuple tuple = find_row(cache, is_default ? MyDatabaseId : collation);
	char *collate = optional_text(cache, tuple, prefix, "collate");
	char *locale = psprintf("%s%s", optional_text(cache, tuple, prefix, "locale"),
							optional_text(cache, tuple, prefix, "iculocale"));
	char *version;
	char provider;

	if (is_default)
		provider = ((Form_pg_database) GETSTRUCT(tuple))->datlocprovider;
	else
		provider = ((Form_pg_collation) GETSTRUCT(tuple))->collprovider;
	if (provider == COLLPROVIDER_DEFAULT)
		return collation_describe(DEFAULT_COLLATION_OID);
	version =
		get_collation_actual_version(provider, provider == COLLPROVIDER_LIBC ? collate : locale);
	return psprintf("collation %s %c %s %s %s %s %s", GetDatabaseEncodingName(), provider, collate,
					optional_text(cache, tuple, prefix, "ctype"), locale,
					optional_text(cache, tuple, prefix, "icurules"), version ? version : "");
}

static char *
object_name(PGFunction output, Oid object)
{
	return DatumGetCString(DirectFunctionCall1(output, ObjectIdGetDatum(object)));
}

/*
 * Describe a text search configuration, and add its dictionaries to the list.  Its parser cannot be
 * altered.
 */
static char *
search_config_describe(Oid config, List **dictionaries)
{
	const TSConfigCacheEntry *entry = lookup_ts_config_cache(config);
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "configuration %s", object_name(regconfigout, config));
	for (int token = 0; token < entry->lenmap; token++)
	{
		for (int i = 0; i < entry->map[token].len; i++)
		{
			Oid dictionary = entry->map[token].dictIds[i];

			appendStringInfo(&out, " %d %s", token, object_name(regdictionaryout, dictionary));
			*dictionaries = list_append_unique_oid(*dictionaries, dictionary);
		}
	}
	return out.data;
}

/* Append a hash of each file in tsearch_data that an option with this value may stand for. */
static void
describe_files(StringInfo out, const char *name)
{
	static const char *const extensions[] = {"affix", "dict", "rules", "stop", "syn", "ths"};

	if (strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != strlen(name))
		return;
	for (size_t i = 0; i < lengthof(extensions); i++)
	{
		FILE *file = AllocateFile(get_tsearch_config_filename(name, extensions[i]), PG_BINARY_R);
		unsigned char block[BLCKSZ];
		uint64 hash = 0;
		size_t length = sizeof(block);

		if (file == NULL)
			continue;
		while (length == sizeof(block))
		{
			length = fread(block, 1, sizeof(block), file);
			hash = hash_bytes_extended(block, (int) length, hash);
		}
		FreeFile(file);
		appendStringInfo(out, " " UINT64_FORMAT, hash);
	}
}

static LoadedDictionary *
find_loaded(Oid dictionary)
{
	MemoryContext previous;
	LoadedDictionary *created;

	foreach_ptr(LoadedDictionary, loaded, loaded_dictionaries)
	{
		if (loaded->dictionary == dictionary)
			return loaded;
	}
	previous = MemoryContextSwitchTo(TopMemoryContext);
	created = palloc0(sizeof(LoadedDictionary));
	created->dictionary = dictionary;
	loaded_dictionaries = lappend(loaded_dictionaries, created);
	MemoryContextSwitchTo(previous);
	return created;
}

/*
 * Have a dictionary loaded again if its description has changed.  A process reads its files only
 * once.
 */
static void
reload_if_changed(Oid dictionary, const StringInfoData *description)
{
	LoadedDictionary *loaded = find_loaded(dictionary);
	uint64 hash = hash_bytes_extended((unsigned char *) description->data, description->len, 0);

	if (loaded->hash == hash)
		return;
	lookup_ts_dictionary_cache(dictionary)->isvalid = false;
	loaded->hash = hash;
}

/*
 * Describe a dictionary, and list the one that a thesaurus is built on.  Its template cannot be
 * altered.
 */
static char *
dictionary_describe(Oid dictionary, List **dictionaries)
{
	HeapTuple tuple = find_row(TSDICTOID, dictionary);
	bool is_null;
	Datum options = SysCacheGetAttr(TSDICTOID, tuple, Anum_pg_ts_dict_dictinitoption, &is_null);
	List *settings = is_null ? NIL : deserialize_deflist(options);
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "dictionary %s", object_name(regdictionaryout, dictionary));
	foreach_node(DefElem, setting, settings)
	{
		char *value = defGetString(setting);
		Oid inner = InvalidOid;

		appendStringInfo(&out, " %s=%s", setting->defname, value);
		describe_files(&out, value);
		if (strcmp(setting->defname, "dictionary") == 0)
			inner = get_ts_dict_oid(textToQualifiedNameList(cstring_to_text(value)), true);
		if (OidIsValid(inner))
			*dictionaries = lappend_oid(*dictionaries, inner);
	}
	reload_if_changed(dictionary, &out);
	return out.data;
}

void
survey_collation(Survey *survey, Oid collation)
{
	if (survey_is_first_sight(survey, KIND_COLLATION, collation))
		survey_note(survey, collation_describe(collation));
}

void
survey_dictionary(Survey *survey, Oid dictionary)
{
	List *inner = NIL;

	if (!survey_is_first_sight(survey, KIND_DICTIONARY, dictionary))
		return;
	survey->result->outline_is_partial |= dictionary >= FirstNormalObjectId;
	survey_note(survey, dictionary_describe(dictionary, &inner));
	foreach_oid(other, inner)
		survey_dictionary(survey, other);
}

void
survey_config(Survey *survey, Oid config)
{
	List *dictionaries = NIL;

	if (!survey_is_first_sight(survey, KIND_CONFIG, config))
		return;
	survey->result->outline_is_partial |= config >= FirstNormalObjectId;
	survey_note(survey, search_config_describe(config, &dictionaries));
	foreach_oid(dictionary, dictionaries)
		survey_dictionary(survey, dictionary);
}

/* For a configuration or dictionary that is not known until the query runs. */
void
survey_all_text_search(Survey *survey)
{
	foreach_ptr(FormData_pg_ts_config, form,
				survey_rows_from(TSConfigRelationId, TSConfigOidIndexId, 1))
	{
		if (schema_is_lasting(form->cfgnamespace))
			survey_config(survey, form->oid);
	}
	foreach_ptr(FormData_pg_ts_dict, form,
				survey_rows_from(TSDictionaryRelationId, TSDictionaryOidIndexId, 1))
	{
		if (schema_is_lasting(form->dictnamespace))
			survey_dictionary(survey, form->oid);
	}
}
