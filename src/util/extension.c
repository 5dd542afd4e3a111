/*
 * Whether this library and the database's extension are of one version.
 *
 * They differ from the installation of a release until ALTER EXTENSION, and after that in any
 * process that still has the former library.  Either would misread the catalog, which is read by
 * column number.  Capture must go on all the same, so what it uses is the same in every version:
 * the logs, the triggers' arguments, and the leading columns of dlt_internal.source.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"

#include "util/extension.h"

/* Nothing announces a change of pg_extension, so this lasts until any relation changes at most. */
static bool is_known_current = false;

static void
at_invalidation(Datum arg, Oid relid)
{
	is_known_current = false;
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	is_known_current = false;
}

void
extension_init(void)
{
	CacheRegisterRelcacheCallback(at_invalidation, (Datum) 0);
	RegisterXactCallback(at_transaction_end, NULL);
}

/* NULL if the database does not have the extension. */
static char *
installed_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool is_null;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("dlt"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
		version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &is_null));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version;
}

/* False too if the database does not have the extension. */
bool
extension_is_current(void)
{
	if (!is_known_current)
	{
		const char *version = installed_version();

		is_known_current = version != NULL && strcmp(version, DLT_VERSION) == 0;
	}
	return is_known_current;
}

/* Report at the given level if the database has another version. */
void
extension_check_version(int elevel)
{
	const char *version = extension_is_current() ? NULL : installed_version();

	if (version != NULL)
		ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension dlt is at version %s, but its loaded library is version %s",
					   version, DLT_VERSION),
				errdetail("Changes of sources are still captured."),
				errhint("If the library is the newer, run ALTER EXTENSION dlt UPDATE. If it is the "
						"older, install the newer and restart the server."));
}

/* Is one of our own install or update scripts running? */
bool
extension_is_changing(void)
{
	return creating_extension && CurrentExtensionObject == get_extension_oid("dlt", true);
}

/*
 * The body of CHECKED_FUNCTION_INFO_V1.  CREATE FUNCTION looks the function up too, and both a
 * chain of update scripts and pg_upgrade run it while the extension is at an earlier version.
 */
const Pg_finfo_record *
extension_checked_function_info(void)
{
	static const Pg_finfo_record version_1 = {.api_version = 1};

	if (!IsBinaryUpgrade && !extension_is_changing())
		extension_check_version(ERROR);
	return &version_1;
}
