/*
 * Following a user's ALTER TABLE that retypes or drops columns.
 *
 * Before the command we lock the table as it will, and detach the readers of the columns that it
 * changes.  After it we have the readers follow; see migrate.c.
 *
 * The table is locked before its readers' datasets, which is the order that a refresh takes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "capture/buffer.h"
#include "capture/member.h"
#include "catalog/definition.h"
#include "cdc/layout.h"
#include "define/adapt.h"
#include "define/alter.h"
#include "define/alter_command.h"
#include "define/drain.h"
#include "define/migrate.h"
#include "define/widen.h"
#include "pipeline/gate.h"
#include "pipeline/graph.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/relation.h"
#include "util/role.h"

/* A child loses a column with its parent only if it has that from nowhere else. */
static void
begin_dropping(Migration *migration, Oid relid, const AlterTableCmd *command, bool recurses)
{
	alter_detach_for_drop(migration, relid, command->name, command->behavior == DROP_CASCADE);
	if (!recurses)
		return;
	foreach_oid(child, find_inheritance_children(relid, AccessExclusiveLock))
	{
		const FormData_pg_attribute *column =
			(Form_pg_attribute) GETSTRUCT(SearchSysCacheCopyAttName(child, command->name));

		if (column->attinhcount == 1 && !column->attislocal)
			begin_dropping(migration, child, command, true);
	}
}

static Column *
requested_column(const AlterTableCmd *command)
{
	ColumnDef *definition = castNode(ColumnDef, command->def);
	Oid type;
	int32 typmod;

	typenameTypeIdAndMod(NULL, definition->typeName, &type, &typmod);
	return column_make(pstrdup(command->name), type, typmod,
					   GetColumnDefCollation(NULL, definition, type));
}

static void
refuse_unless_widening(const Dataset *dataset, const AlterTableCmd *command)
{
	if (command->subtype == AT_AlterColumnType && !dataset_delivers(dataset) &&
		!(dataset->has_history && is_period_column(command->name)))
	{
		const Column *column = requested_column(command);

		if (column_widens(column_of_relation(dataset->relid, command->name), column) &&
			alter_is_plain_cast(castNode(ColumnDef, command->def)->raw_default, column))
			return;
	}
	ereport(
		ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		errmsg("cannot drop or retype a column of dataset %s", dataset->name),
		errhint("ALTER TABLE can only widen a column.  For any other change, define the dataset "
				"again."));
}

/* The subcommands that retype or drop a column of the table.  The server refuses any that name
 * none. */
static List *
changing_commands(const AlterTableStmt *statement, Oid relid)
{
	List *commands = NIL;

	foreach_node(AlterTableCmd, command, statement->cmds)
	{
		if ((command->subtype == AT_AlterColumnType || command->subtype == AT_DropColumn) &&
			get_attnum(relid, command->name) > 0)
			commands = lappend(commands, command);
	}
	return commands;
}

/* Is the table or one of its members a dataset or a source, or does a flow read it? */
static bool
concerns_datasets(Oid relid)
{
	foreach_oid(member, member_list(relid))
	{
		if (dataset_by_relid(member) != NULL || source_by_relid(member) != NULL)
			return true;
		foreach_oid(view, definition_users(member, InvalidAttrNumber))
		{
			if (get_rel_namespace(view) == internal_schema())
				return true;
		}
	}
	return false;
}

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	return ((Dataset *) lfirst(a))->id - ((Dataset *) lfirst(b))->id;
}

/* Lock all the datasets that the change could reach, in the order in which refreshes lock them. */
static void
lock_datasets(Oid relid, Dataset *own)
{
	List *datasets = graph_downstream(member_list(relid));

	if (own != NULL)
		datasets = lappend(datasets, own);
	list_sort(datasets, compare_ids);
	foreach_ptr(Dataset, dataset, datasets)
		gate_close(dataset->relid);
	foreach_ptr(Dataset, dataset, datasets)
		(void) dataset_lock(dataset);
}

/* Lock the command's table.  InvalidOid if it is of no concern, or if the server is to refuse. */
static Oid
lock_table(const AlterTableStmt *statement)
{
	for (;;)
	{
		Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
		char relkind = get_rel_relkind(relid);
		Dataset *dataset;

		/* The command has yet to check rights, and a stranger must lock nothing. */
		if ((relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE &&
			 relkind != RELKIND_FOREIGN_TABLE) ||
			changing_commands(statement, relid) == NIL || !relation_is_owned(relid) ||
			!concerns_datasets(relid))
			return InvalidOid;
		if ((dataset = dataset_by_relid(relid)) != NULL)
			lock_datasets(relid, dataset);
		LockRelationOid(relid, dry_run_lock_mode(AccessExclusiveLock));
		if (RangeVarGetRelid(statement->relation, NoLock, true) != relid)
			continue;
		if (dataset == NULL)
			lock_datasets(relid, NULL);
		return relid;
	}
}

static void
begin_alteration(Alteration *self, List *commands)
{
	const AlterTableCmd *first = linitial(commands);
	const Dataset *dataset = dataset_by_relid(self->relid);

	if (dataset != NULL)
	{
		foreach_node(AlterTableCmd, command, commands)
			refuse_unless_widening(dataset, command);
		self->migration = migration_begin_at(dataset, pstrdup(first->name));
	}
	else
		self->migration = migration_begin(
			psprintf("column \"%s\" of %s was %s", first->name, relation_name(self->relid),
					 first->subtype == AT_DropColumn ? "dropped" : "retyped"));
	foreach_node(AlterTableCmd, command, self->statement->cmds)
		self->migration->adds_columns |= command->subtype == AT_AddColumn;

	buffer_flush_all();
	foreach_node(AlterTableCmd, command, commands)
	{
		if (command->subtype == AT_DropColumn)
			begin_dropping(self->migration, self->relid, command, self->statement->relation->inh);
		else
			self->retypings = list_concat(
				self->retypings,
				alter_begin_retyping(self->migration, self->relid, requested_column(command),
									 castNode(ColumnDef, command->def)->raw_default));
	}
	self->migration->adds_columns = false;
}

/* The handler of ddl_command_start. */
void
alter_before(const AlterTableStmt *statement)
{
	Oid relid = lock_table(statement);
	MemoryContext previous;
	Alteration *self;

	if (!OidIsValid(relid) || changing_commands(statement, relid) == NIL)
		return;

	foreach_node(AlterTableCmd, command, changing_commands(statement, relid))
	{
		if (command->subtype == AT_DropColumn && dataset_by_relid(relid) == NULL)
			drain_column(relid, command->name, command->behavior == DROP_CASCADE);
	}
	self = alteration_open(statement, relid);
	previous = MemoryContextSwitchTo(self->context);
	begin_alteration(self, changing_commands(statement, relid));
	MemoryContextSwitchTo(previous);
}

/* The handler of ddl_command_end. */
void
alter_after(const AlterTableStmt *statement)
{
	Alteration *self = alteration_find(statement);
	MemoryContext previous;
	Dataset *dataset;

	if (self == NULL)
		return;
	previous = MemoryContextSwitchTo(self->context);
	alter_finish_retypings(self->relid, self->retypings);
	if ((dataset = dataset_by_relid(self->relid)) != NULL)
		adapt_dataset(self->migration, dataset, NIL);
	migration_finish(self->migration);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(self->context);
}
