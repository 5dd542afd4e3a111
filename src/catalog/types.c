/*
 * Input and output of the types that are stored as OIDs and dumped as names.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "util/names.h"
#include "util/relation.h"

PG_FUNCTION_INFO_V1(dlt_relation_in);
PG_FUNCTION_INFO_V1(dlt_relation_out);
PG_FUNCTION_INFO_V1(dlt_role_in);
PG_FUNCTION_INFO_V1(dlt_role_out);

/* Input of dlt_internal.relation.  The text is a qualified name, or a number if it dangled. */
Datum
dlt_relation_in(PG_FUNCTION_ARGS)
{
	RangeVar *name = name_to_range_var(PG_GETARG_CSTRING(0));

	PG_RETURN_OID(name->schemaname ? RangeVarGetRelid(name, NoLock, true) : InvalidOid);
}

Datum
dlt_relation_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(relation_name(PG_GETARG_OID(0)));
}

/* Input of dlt_internal.role.  The text is an identifier, or "-" for a role that was dropped. */
Datum
dlt_role_in(PG_FUNCTION_ARGS)
{
	char *text = pstrdup(PG_GETARG_CSTRING(0));
	List *names;

	if (strcmp(text, "-") == 0 || !SplitIdentifierString(text, '.', &names) ||
		list_length(names) != 1)
		PG_RETURN_OID(InvalidOid);
	PG_RETURN_OID(get_role_oid(linitial(names), true));
}

Datum
dlt_role_out(PG_FUNCTION_ARGS)
{
	const char *name = GetUserNameFromId(PG_GETARG_OID(0), true);

	PG_RETURN_CSTRING(pstrdup(name ? quote_identifier(name) : "-"));
}
