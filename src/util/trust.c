/*
 * Whose code the use of a type can run.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "util/trust.h"

/* Can a value be read from text without running any code that an ordinary role could have written?
 */
bool
type_is_inert(Oid type)
{
	if (OidIsValid(get_element_type(type)))
		type = get_element_type(type);
	return type < FirstNormalObjectId || get_typtype(type) == TYPTYPE_BASE || type_is_enum(type);
}

/* May a role be made to use a type that it never chose?  Not if the type's owner could gain by
 * that. */
bool
type_is_trusted(Oid type, Oid role)
{
	return type_is_inert(type) ||
		   has_privs_of_role(
			   GetSysCacheOid1(TYPEOID, Anum_pg_type_typowner, ObjectIdGetDatum(type)), role);
}
