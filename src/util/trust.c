/*
 * Whose code the use of a type can run.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "util/compat.h"
#include "util/system.h"
#include "util/trust.h"

/* Is there a cast to or from the type that calls a function?  The type's owner may make one. */
static bool
has_cast_function(Oid type)
{
	foreach_ptr(FormData_pg_depend, dependency, system_dependencies_on(TypeRelationId, type))
	{
		if (dependency->classid != CastRelationId)
			continue;
		foreach_ptr(
			FormData_pg_cast, cast,
			system_rows(CastRelationId, CastOidIndexId, Anum_pg_cast_oid, dependency->objid))
		{
			if (OidIsValid(cast->castfunc))
				return true;
		}
	}
	return false;
}

/* Can a value be read from text without running any code that an ordinary role could have written?
 */
bool
type_is_inert(Oid type)
{
	if (OidIsValid(get_element_type(type)))
		type = get_element_type(type);
	if (type_is_enum(type))
		return !has_cast_function(type) && !has_cast_function(get_array_type(type));
	return type < FirstNormalObjectId || get_typtype(type) == TYPTYPE_BASE;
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
