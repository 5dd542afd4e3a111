/*
 * Who may put datasets in a pipeline.
 *
 * A superuser's update runs all datasets of a pipeline in one queue, and fails if any of them does.
 * Whoever has a dataset in an undeclared pipeline may also claim it.  So a role joins only one that
 * it has a part in already, or that nobody has, whether it names the pipeline or just uses a schema
 * of that name.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/pipeline.h"
#include "pipeline/membership.h"
#include "util/compat.h"
#include "util/relation.h"

/* A pipeline as it is without the datasets that are joining it. */
typedef struct Membership
{
	const Pipeline *pipeline;
	List *members;
	Oid schema; /* of the same name; these two are InvalidOid if there is none */
	Oid schema_owner;
} Membership;

static int32 last_newcomer_id = 0;

static Membership
find_membership(const char *name, List *newcomers)
{
	Membership self = {pipeline_get(name), NIL, get_namespace_oid(name, true)};
	HeapTuple tuple = SearchSysCache1(NAMESPACEOID, ObjectIdGetDatum(self.schema));
	Bitmapset *new_ids = NULL;

	if (HeapTupleIsValid(tuple))
	{
		self.schema_owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
		ReleaseSysCache(tuple);
	}
	foreach_ptr(Dataset, dataset, newcomers)
		new_ids = bms_add_member(new_ids, dataset->id);
	foreach_ptr(Dataset, dataset, dataset_all())
	{
		if (!bms_is_member(dataset->id, new_ids) && strcmp(dataset_pipeline(dataset), name) == 0)
			self.members = lappend(self.members, dataset);
	}
	return self;
}

static bool
has_part(const Membership *self, Oid role)
{
	if (has_privs_of_role(role, self->pipeline->owner))
		return true;
	foreach_ptr(Dataset, member, self->members)
	{
		if (has_privs_of_role(role, member->owner))
			return true;
	}
	return false;
}

static bool
is_unclaimed(const Membership *self)
{
	return self->members == NIL && !OidIsValid(self->pipeline->owner);
}

static bool
is_administrator(Oid role)
{
	return role == ROLE_PG_DATABASE_OWNER || superuser_arg(role);
}

/* Is the schema the pipeline's own, rather than one that a stranger has named after it? */
static bool
schema_belongs(const Membership *self)
{
	if (is_administrator(self->schema_owner) || has_part(self, self->schema_owner))
		return true;
	foreach_ptr(Dataset, member, self->members)
	{
		if (get_rel_namespace(member->relid) == self->schema)
			return true;
	}
	return is_unclaimed(self) || (self->members == NIL && self->pipeline->had_schema);
}

static bool
is_open(const Membership *self)
{
	if (has_part(self, GetUserId()))
		return true;
	if (!OidIsValid(self->schema))
		return is_unclaimed(self);
	return namespace_aclcheck(self->schema, GetUserId(), ACL_CREATE) == ACLCHECK_OK &&
		   schema_belongs(self);
}

/* Does anything show that a superuser means its dataset to run with this member? */
static bool
is_known_to(const Membership *self, const Dataset *member, const Dataset *newcomer, bool is_by_name)
{
	Oid schema = get_rel_namespace(member->relid);

	if (superuser_arg(member->owner) || schema == get_rel_namespace(newcomer->relid) ||
		(schema == self->schema && is_administrator(self->schema_owner)))
		return true;
	if (!OidIsValid(self->pipeline->owner))
		return false;
	return superuser_arg(self->pipeline->owner) ? member->pipeline != NULL : is_by_name;
}

/*
 * Rights keep all other roles out of a pipeline whose name a stranger took first.  A superuser
 * would join it unawares, and from then on run the stranger's datasets with its own.
 */
static void
refuse_strangers(const Membership *self, const Dataset *newcomer, bool is_by_name)
{
	Oid stranger = self->pipeline->owner;

	if (!superuser_arg(newcomer->owner) || is_unclaimed(self))
		return;
	if (self->members == NIL &&
		(is_by_name || namespace_aclcheck(self->schema, stranger, ACL_CREATE) == ACLCHECK_OK))
		return;
	foreach_ptr(Dataset, member, self->members)
	{
		if (is_known_to(self, member, newcomer, is_by_name))
			return;
		stranger = member->owner;
	}
	ereport(
		ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
		errmsg("pipeline \"%s\" is in use by role \"%s\"", self->pipeline->name,
			   GetUserNameFromId(stranger, false)),
		errdetail("Your updates of it would run that role's datasets too."),
		errhint(
			"Name another pipeline, or take this one from that role. To share it, define %s as that role.",
			newcomer->name));
}

/* May the current role put the dataset in the pipeline? */
bool
membership_is_open(const char *name, Dataset *newcomer)
{
	Membership self;

	if (superuser())
		return true;
	self = find_membership(name, list_make1(newcomer));
	return is_open(&self);
}

/* Call as the caller.  The datasets may be in the pipeline already, but do not count as its own. */
void
membership_require(const char *name, List *newcomers, bool is_by_name)
{
	Membership self = find_membership(name, newcomers);

	if (!is_open(&self))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for pipeline \"%s\"", name),
			is_by_name ?
				errdetail("It is another role's, or is named after a schema that you cannot "
						  "create in.") :
				errdetail("It is another role's, and a dataset that names no pipeline is in "
						  "that of its schema."),
			errhint("Choose another name, or have a superuser put one of your datasets in it."));
	foreach_ptr(Dataset, newcomer, newcomers)
		refuse_strangers(&self, newcomer, is_by_name);
}

/*
 * Is the dataset that this session last let into a pipeline in this one, and of the same owner?
 * That spares a large script a pass over all datasets for each that it defines.
 */
static bool
follows_last_newcomer(const char *name, const Dataset *dataset)
{
	const Dataset *last = last_newcomer_id != dataset->id ? dataset_by_id(last_newcomer_id) : NULL;

	return last != NULL && last->owner == dataset->owner && relation_is_owned(last->relid) &&
		   strcmp(dataset_pipeline(last), name) == 0;
}

/* Call as the caller, before the dataset is given the pipeline, which may be NULL. */
void
membership_check_definition(Dataset *dataset, bool is_new, const char *pipeline)
{
	const char *name = pipeline ? pipeline : dataset_pipeline(dataset);

	if (!is_new && strcmp(name, dataset_pipeline(dataset)) == 0)
		return;
	if (!follows_last_newcomer(name, dataset))
		membership_require(name, list_make1(dataset), pipeline != NULL);
	last_newcomer_id = dataset->id;
}
