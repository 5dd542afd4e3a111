/*
 * Retyping and dropping the columns of a table that datasets read.
 *
 * Before a user's ALTER TABLE we lock the table as the command will, and detach the readers of the
 * columns that it changes.  After it we convert the changes that wait in the log, and have the
 * readers follow; see migrate.c.  A dataset's own columns are retyped by the same steps.
 *
 * The table is locked before its readers' datasets, which is the order that a refresh takes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "lib/ilist.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "capture/buffer.h"
#include "capture/convert.h"
#include "capture/follow.h"
#include "capture/member.h"
#include "catalog/definition.h"
#include "cdc/layout.h"
#include "define/adapt.h"
#include "define/alter.h"
#include "define/drain.h"
#include "define/retype.h"
#include "define/unread.h"
#include "define/widen.h"
#include "define/zone.h"
#include "pipeline/gate.h"
#include "pipeline/graph.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

/* The retyping of one column of one member of a table. */
typedef struct Retyping
{
	Oid relid;
	const char *name;
	Conversion *conversion; /* NULL if it has no log, or that needs none */
	List *indifferent;		/* the ids of the flows that read it, but have no use for its values */
} Retyping;

/* A user's command between its two event triggers, or with no statement one of our own. */
typedef struct Alteration
{
	dlist_node link;
	const AlterTableStmt *statement;
	MemoryContext context;
	MemoryContextCallback callback;
	Oid relid;
	Migration *migration;
	List *retypings;
} Alteration;

/* The commands under way.  One may run another, from a function or an event trigger. */
static dlist_head alterations = DLIST_STATIC_INIT(alterations);

static Alteration *
find_alteration(const AlterTableStmt *statement)
{
	dlist_iter iter;

	dlist_foreach(iter, &alterations)
	{
		Alteration *alteration = dlist_container(Alteration, link, iter.cur);

		if (alteration->statement == statement)
			return alteration;
	}
	return NULL;
}

static void
forget_alteration(void *alteration)
{
	dlist_delete(&((Alteration *) alteration)->link);
}

/* Note a command as under way until its context is deleted, as it is with a failed subtransaction.
 */
static Alteration *
open_alteration(const AlterTableStmt *statement, Oid relid)
{
	MemoryContext context =
		AllocSetContextCreate(CurTransactionContext, "dlt migration", ALLOCSET_DEFAULT_SIZES);
	Alteration *self = MemoryContextAlloc(context, sizeof(Alteration));

	*self = (Alteration){.statement = statement,
						 .context = context,
						 .callback = {forget_alteration, self},
						 .relid = relid};
	dlist_push_head(&alterations, &self->link);
	MemoryContextRegisterResetCallback(context, &self->callback);
	return self;
}

/* Is the table being retyped by way of this file?  Its rewrite then concerns only those detached.
 */
bool
alter_is_under_way(Oid relid)
{
	dlist_iter iter;

	dlist_foreach(iter, &alterations)
	{
		if (list_member_oid(member_ancestors(relid),
							dlist_container(Alteration, link, iter.cur)->relid))
			return true;
	}
	return false;
}

/* Is the USING clause the column itself, cast to nothing but its new type or text? */
static bool
is_plain_cast(const Node *using, const Column *column)
{
	if (using == NULL)
		return true;
	if (IsA(using, TypeCast))
	{
		const TypeCast *cast = (const TypeCast *) using;
		Oid type;
		int32 typmod;

		typenameTypeIdAndMod(NULL, cast->typeName, &type, &typmod);
		return (type == TEXTOID || (type == VARCHAROID && typmod < 0) ||
				(type == column->type && (typmod < 0 || typmod == column->typmod))) &&
			   is_plain_cast(cast->arg, column);
	}
	return IsA(using, ColumnRef) &&
		   equal(llast(((const ColumnRef *) using)->fields), makeString(column->name));
}

static Impact
impact_of(const Column *old, const Column *new, const Node *using)
{
	if (!is_plain_cast(using, new))
		return IMPACT_COMPUTED;
	return column_relabels(old, new) ? IMPACT_RELABELED : IMPACT_CAST;
}

/* The column's new value over a row of the table, as the server computes it; or NULL. */
static Node *
new_value(Oid relid, const Column *column, Node *using)
{
	ParseState *state = make_parsestate(NULL);
	Relation table = table_open(relid, NoLock);
	ColumnRef *itself = makeNode(ColumnRef);
	Node *value;

	itself->fields = list_make1(makeString(column->name));
	itself->location = -1;
	addNSItemToQuery(
		state, addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, false, true),
		false, true, true);
	value = transformExpr(state, using ? copyObject(using) : (Node *) itself,
						  EXPR_KIND_ALTER_COL_TRANSFORM);
	value = coerce_to_target_type(state, value, exprType(value), column->type, column->typmod,
								  COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (value != NULL)
		assign_expr_collations(state, value);
	table_close(table, NoLock);
	return value;
}

/* A log has base types without modifiers, so few relabelings concern it at all. */
static void
relabel_log(const Source *source, const Column *column)
{
	Log log;

	if (log_find(source->id, &log) && get_attnum(log.row_relation, column->name) > 0 &&
		get_atttype(log.row_relation, get_attnum(log.row_relation, column->name)) !=
			getBaseType(column->type))
		retype_attribute(log.row_relation, column_make(column->name, column->type, -1,
													   get_typcollation(column->type)));
}

/*
 * Would a stream go on to put values of a new kind beside those that it has stored?  An exact
 * mirror would not, since it compares its target with the table.
 */
static bool
would_mix_values(const Source *source, const Flow *flow)
{
	const Reader *reader = source ? reader_get(flow->id, source->id) : NULL;

	return reader != NULL && reader->started && (reader->needs & NEED_WHOLE_ROWS) &&
		   !(flow->is_exact && !dataset_by_id(flow->dataset_id)->has_history);
}

static Retyping *
begin_member(Migration *migration, Oid relid, const Column *column, Node *using, Impact impact)
{
	Retyping *retyping = palloc0(sizeof(Retyping));
	const Source *source = source_by_relid(relid);
	Node *value;

	retyping->relid = relid;
	retyping->name = column->name;
	foreach_ptr(Detached, reader, migration_detach_readers(migration, relid, column->name, impact))
	{
		const Flow *flow = flow_by_id(reader->dataset_id, reader->flow_id);

		if (flow == NULL || impact == IMPACT_RELABELED)
			continue;
		if (unread_is_ignored(flow, reader->query, relid, get_attnum(relid, column->name)))
			retyping->indifferent = lappend_int(retyping->indifferent, flow->id);
		else if (impact == IMPACT_COMPUTED && would_mix_values(source, flow))
			reader->obstacle = "USING gave the column other values than the stored rows came from";
	}
	if (impact == IMPACT_CAST && !dry_run_is_on() &&
		zone_decides_cast(column_of_relation(relid, column->name)->type, column->type))
		zone_follow_in_quarantine(relid, column->name);
	if (source != NULL && impact == IMPACT_RELABELED)
		relabel_log(source, column);
	else if (source != NULL && (value = new_value(relid, column, using)) != NULL)
		retyping->conversion = conversion_begin(source, column->name, value, impact == IMPACT_CAST);
	return retyping;
}

/* Make way for a column of a locked table to be retyped, and return a Retyping for each member. */
static List *
begin_retyping(Migration *migration, Oid relid, const Column *column, Node *using)
{
	const Column *old = column_of_relation(relid, column->name);
	Impact impact = impact_of(old, column, using);
	List *retypings = NIL;

	if (old->type != column->type)
		migration->new_types = list_append_unique_oid(migration->new_types, column->type);
	foreach_oid(member, find_all_inheritors(relid, dry_run_lock_mode(AccessExclusiveLock), NULL))
		retypings = lappend(retypings, begin_member(migration, member, column, using, impact));
	return retypings;
}

/* Refuse if a stream has yet to read a value that could not be converted. */
static void
check_waiting_rows(const Retyping *retyping)
{
	const Source *source = source_by_relid(retyping->relid);
	const char *failure = NULL;
	List *names = NIL;

	if (source == NULL)
		return;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		const char *own = conversion_find_failure(retyping->conversion, reader->flow_id);

		if (own == NULL || reader->dataset_id == 0 ||
			!strings_contain(reader->columns, retyping->name) ||
			list_member_int(retyping->indifferent, reader->flow_id))
			continue;
		failure = own;
		names = strings_add(names, dataset_by_id(reader->dataset_id)->name);
	}
	if (failure != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot retype column \"%s\" of %s, whose changes wait for %s",
					   retyping->name, relation_name(retyping->relid), strings_join(names, ", ")),
				errdetail("A waiting row cannot be converted: %s.", failure),
				errhint("Refresh those datasets first.  If the migration itself changes the rows, "
						"commit that before the refresh."));
}

static void
finish_retypings(Oid relid, List *retypings)
{
	foreach_ptr(Retyping, retyping, retypings)
	{
		if (retyping->conversion == NULL)
			continue;
		conversion_finish(retyping->conversion);
		check_waiting_rows(retyping);
	}
	follow_altered_columns(relid);
}

/* Retype columns of a locked dataset, as its owner; see retype_columns().  Its readers follow
 * later. */
void
alter_dataset(Migration *migration, const Dataset *dataset, List *columns, List *nulled)
{
	List *retypings = NIL;
	Alteration *alteration;

	if (columns == NIL)
		return;
	LockRelationOid(dataset->relid, dry_run_lock_mode(AccessExclusiveLock));
	foreach_ptr(Column, column, columns)
	{
		const char *sql = strings_contain(nulled, column->name) ?
							  "NULL" :
							  retype_cast_sql(dataset->relid, column);
		const RawStmt *raw = linitial(raw_parser(psprintf("SELECT %s", sql), RAW_PARSE_DEFAULT));
		const ResTarget *using = linitial(castNode(SelectStmt, raw->stmt)->targetList);

		retypings =
			list_concat(retypings, begin_retyping(migration, dataset->relid, column, using->val));
	}
	alteration = open_alteration(NULL, dataset->relid);
	retype_columns(dataset->relid, columns, nulled);
	MemoryContextDelete(alteration->context);
	finish_retypings(dataset->relid, retypings);
}

/* The flows that depend on a column, or did until they were detached. */
static List *
flows_of_column(const Migration *migration, Oid relid, AttrNumber number)
{
	List *flows = NIL;

	foreach_oid(view, definition_users(relid, number))
	{
		if (flow_by_view(view) != NULL)
			flows = lappend(flows, flow_by_view(view));
	}
	foreach_ptr(Detached, reader, migration->pending)
	{
		if (reader->flow_id != 0 && migration_reads(reader, relid, number))
			flows = lappend(flows, flow_by_id(reader->dataset_id, reader->flow_id));
	}
	return flows;
}

/*
 * Detach the flows that depend on a column which is about to be dropped.  If something would miss
 * the column, that is an error; or with cascades, the flow is to stall.
 */
void
alter_detach_for_drop(Migration *migration, Oid relid, const char *name, bool cascades)
{
	AttrNumber number = get_attnum(relid, name);
	List *users = NIL;

	foreach_ptr(Flow, flow, flows_of_column(migration, relid, number))
	{
		Detached *reader = migration_detach_flow(migration, flow);
		const char *user = reader ? unread_find_user(flow, reader->query, relid, number) : NULL;

		if (user != NULL)
		{
			users = strings_add(users, user);
			reader->obstacle = psprintf("%s needs column \"%s\"", user, name);
		}
		else if (reader != NULL)
		{
			reader->query = copyObject(reader->query);
			reader->text = NULL;
			reader->unfilled =
				list_concat(reader->unfilled, unread_remove(flow, reader->query, relid, number));
			if (reader->unfilled != NIL && flow->kind == FLOW_VIEW)
				reader->impact = Max(reader->impact, IMPACT_CAST);
		}
	}
	if (users != NIL && !cascades)
		ereport(
			ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot drop column \"%s\" of %s, which is used by %s", name,
				   relation_name(relid), strings_join(users, ", ")),
			errhint("Define those again without the column first.  Or add CASCADE: the datasets "
					"then keep their rows, and are failed until they are defined again."));
}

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
			is_plain_cast(castNode(ColumnDef, command->def)->raw_default, column))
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
			self->retypings =
				list_concat(self->retypings,
							begin_retyping(self->migration, self->relid, requested_column(command),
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
	self = open_alteration(statement, relid);
	previous = MemoryContextSwitchTo(self->context);
	begin_alteration(self, changing_commands(statement, relid));
	MemoryContextSwitchTo(previous);
}

/* The handler of ddl_command_end. */
void
alter_after(const AlterTableStmt *statement)
{
	Alteration *self = find_alteration(statement);
	MemoryContext previous;
	Dataset *dataset;

	if (self == NULL)
		return;
	previous = MemoryContextSwitchTo(self->context);
	finish_retypings(self->relid, self->retypings);
	if ((dataset = dataset_by_relid(self->relid)) != NULL)
		adapt_dataset(self->migration, dataset, NIL);
	migration_finish(self->migration);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(self->context);
}
