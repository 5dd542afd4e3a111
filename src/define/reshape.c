/*
 * Giving a dataset's table the columns and constraints of its definition.
 *
 * The table is altered, never replaced, so its grants, indexes and dependent views stay.  A new
 * table starts with no columns and takes the same path.  The caller acts as its owner.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "commands/comment.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/follow.h"
#include "catalog/definition.h"
#include "catalog/failure.h"
#include "catalog/flow.h"
#include "cdc/layout.h"
#include "cdc/null_keys.h"
#include "define/alter.h"
#include "define/gaps.h"
#include "define/give_way.h"
#include "define/migrate.h"
#include "define/partitions.h"
#include "define/reshape.h"
#include "define/widen.h"
#include "pipeline/loss.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/dry_run.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"
#include "write/target.h"
#include "write/writer.h"

#define KEYED_FILLFACTOR 80
#define KEY_FILLFACTOR 70
#define MANY_COLUMNS 64

/* wanted lists all the columns that the table is to have. */
Reshape *
reshape_plan(Dataset *dataset, Declared *declared, List *wanted)
{
	Reshape *reshape = palloc0(sizeof(Reshape));
	TupleDesc table = relation_columns(dataset->relid);

	reshape->dataset = dataset;
	reshape->old = declared_parse(dataset->columns, false);
	reshape->new = declared;
	reshape->wanted = wanted;
	foreach_ptr(char, name, column_names(table))
	{
		Column *column = column_find(wanted, name);
		Column *old = column_find(reshape->old->columns, name);

		if (column == NULL || !equal(column->automatic, old ? old->automatic : NIL))
			reshape->dropped = lappend(reshape->dropped, name);
		else if (column_same_type(column, column_of_desc(table, name)))
			continue;
		else if (column_widens(column_of_desc(table, name), column))
			reshape->widened = lappend(reshape->widened, column);
		else
			reshape->retyped = lappend(reshape->retyped, column);
	}
	foreach_ptr(Column, column, wanted)
	{
		if (column_index(table, column->name) < 0 ||
			strings_contain(reshape->dropped, column->name))
			reshape->added = lappend(reshape->added, column);
	}
	return reshape;
}

/*
 * The same plan, but with these Columns for the period of a history, or with none.  If they are
 * declared, that stands.
 */
Reshape *
reshape_with_period(const Reshape *reshape, List *period)
{
	List *wanted = NIL;

	foreach_ptr(Column, column, reshape->wanted)
	{
		bool is_ours = reshape->dataset->has_history &&
					   !column_find(reshape->new->columns, column->name) &&
					   is_period_column(column->name);

		if (!is_ours)
			wanted = lappend(wanted, column);
	}
	foreach_ptr(Column, column, period)
	{
		if (column_find(wanted, column->name) == NULL)
			wanted = lappend(wanted, column);
	}
	return reshape_plan(reshape->dataset, reshape->new, wanted);
}

/* What a streaming table would lose, as a phrase; or NULL. */
char *
reshape_describe_loss(const Reshape *reshape)
{
	if (reshape->dropped != NIL)
		return psprintf("drop column \"%s\"", (char *) linitial(reshape->dropped));
	if (reshape->retyped != NIL)
		return psprintf("change the type of column \"%s\"",
						((Column *) linitial(reshape->retyped))->name);
	return NULL;
}

bool
reshape_is_needed(const Reshape *reshape)
{
	return reshape->added != NIL || reshape->widened != NIL ||
		   reshape_describe_loss(reshape) != NULL || reshape->drops_key ||
		   !string_equal(reshape->old->text, reshape->new->text);
}

/* The dataset whose flow has this view as its stored query, or NULL. */
static const Dataset *
find_reading_dataset(Oid view)
{
	const Flow *flow = flow_by_view(view);

	return flow ? dataset_by_id(flow->dataset_id) : NULL;
}

/* For ereport(): give the schema of the view that is in the way, or that of its dataset. */
int
reshape_errreader(Oid view)
{
	const Dataset *reader = find_reading_dataset(view);

	return failure_errschema(reader ? reader->relid : view);
}

/* A view as its user knows it: if it is a flow's stored query, by the name of the dataset. */
char *
reshape_describe_reader(Oid view)
{
	const Dataset *reader = find_reading_dataset(view);

	return reader ? psprintf("dataset %s", reader->name) : psprintf("view %s", relation_name(view));
}

static void
refuse_if_read(const Dataset *dataset, const char *column)
{
	AttrNumber number = get_attnum(dataset->relid, column);
	List *views;

	give_way_to_change(dataset->relid, number);
	views = definition_users(dataset->relid, number);
	if (views != NIL)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop or retype column \"%s\" of %s, which %s uses", column,
					   dataset->name, reshape_describe_reader(linitial_oid(views))),
				errhint("Change or drop that first."),
				err_generic_string(PG_DIAG_COLUMN_NAME, column),
				reshape_errreader(linitial_oid(views)));
}

/*
 * Refuse to change a column that is in use, and give its name in the error's field for that.  The
 * server would refuse too, but by the name of our own view rather than the dataset's.
 */
void
reshape_check_readers(const Reshape *reshape)
{
	foreach_ptr(char, name, reshape->dropped)
		refuse_if_read(reshape->dataset, name);
	foreach_ptr(Column, column, reshape->retyped)
		refuse_if_read(reshape->dataset, column->name);
}

static void
alter_table(const Reshape *reshape, List *commands)
{
	Oid relid = reshape->dataset->relid;
	AlterTableStmt *statement = makeNode(AlterTableStmt);
	UserText user_text;

	if (commands == NIL)
		return;
	statement->relation =
		makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
	statement->objtype = OBJECT_TABLE;
	statement->cmds = commands;
	user_text_begin(&user_text, reshape->new->text ? reshape->new->text : "", DECLARED_PREFIX);
	ddl_run((Node *) statement, reshape->new->sql);
	user_text_end(&user_text);
}

static List *
add_command(List *commands, AlterTableType type, const char *name, void *definition)
{
	AlterTableCmd *command = makeNode(AlterTableCmd);

	command->subtype = type;
	command->name = name ? pstrdup(name) : NULL;
	command->def = definition;
	command->missing_ok = type == AT_DropConstraint;
	return lappend(commands, command);
}

/* The names of a table's constraints of one type, or of any but NOT NULL. */
static List *
constraint_names(Oid relid, char type)
{
	List *names = NIL;

	foreach_ptr(FormData_pg_constraint, form,
				system_rows(ConstraintRelationId, ConstraintRelidTypidNameIndexId,
							Anum_pg_constraint_conrelid, relid))
	{
		if (!OidIsValid(form->conparentid) && (type ? form->contype == type : form->contype != 'n'))
			names = lappend(names, NameStr(form->conname));
	}
	return names;
}

static List *
primary_key_names(Oid relid)
{
	List *names = NIL;

	foreach_int(number, relation_primary_key(relid))
		names = lappend(names, get_attname(relid, number, false));
	return names;
}

/*
 * The name of an old declared constraint, or NULL: a later server may find more in the same text.
 */
static char *
old_constraint_name(const Dataset *dataset, int index)
{
	return index < list_length(dataset->constraint_names) ?
			   list_nth(dataset->constraint_names, index) :
			   NULL;
}

static void
drop_constraints(const Reshape *reshape)
{
	const Dataset *dataset = reshape->dataset;
	List *commands = NIL;

	foreach_ptr(Node, constraint, reshape->old->constraints)
	{
		const char *name = old_constraint_name(dataset, foreach_current_index(constraint));

		if (name != NULL && !list_member(reshape->new->constraints, constraint))
			commands = add_command(commands, AT_DropConstraint, name, NULL);
	}
	if (reshape->drops_key)
	{
		foreach_ptr(char, name, constraint_names(dataset->relid, CONSTRAINT_PRIMARY))
		{
			if (!strings_contain(dataset->constraint_names, name))
				commands = add_command(commands, AT_DropConstraint, name, NULL);
		}
	}
	alter_table(reshape, commands);
}

/* Add the declared constraints that the table lacks, and return the names of all declared ones. */
static List *
add_constraints(const Reshape *reshape)
{
	Oid relid = reshape->dataset->relid;
	List *names = NIL;

	foreach_ptr(Node, constraint, reshape->new->constraints)
	{
		List *before = constraint_names(relid, 0);
		char *name = NULL;

		foreach_ptr(Node, old, reshape->old->constraints)
		{
			if (equal(old, constraint))
				name = old_constraint_name(reshape->dataset, foreach_current_index(old));
		}
		if (name == NULL || !strings_contain(before, name))
			alter_table(reshape, add_command(NIL, AT_AddConstraint, NULL, constraint));
		foreach_ptr(char, after, constraint_names(relid, 0))
		{
			if (!strings_contain(before, after))
				name = after;
		}

		/* A dry run adds it only to a twin of the table. */
		names = lappend(names, name ? name : "");
	}
	return names;
}

/* A view shows its old rows until it is refreshed, so carry their values over if possible. */
static void
retype(const Dataset *dataset, const Column *column)
{
	const char *name = quote_identifier(column->name);
	Oid old_type = get_atttype(dataset->relid, get_attnum(dataset->relid, column->name));
	bool has_cast = can_coerce_type(1, &old_type, &column->type, COERCION_EXPLICIT);

	if (!has_cast)
		gaps_note(dataset);
	ddl_run_sql(
		"ALTER TABLE %s ALTER %s DROP DEFAULT, ALTER %s TYPE %s USING %s::%s", dataset->name, name,
		name, column_type_sql(column->type, column->typmod, column->collation),
		has_cast ? name : "NULL", column_type_sql(column->type, column->typmod, InvalidOid));
}

/* Add the commands that give an existing column its declared default and NOT NULL. */
static List *
adjust_column(List *commands, const Reshape *reshape, const Column *column, bool was_key,
			  bool is_key)
{
	Column *old = column_find(reshape->old->columns, column->name);
	bool was_not_null = old != NULL && old->not_null;

	if (column->automatic != NIL)
		return commands;
	if (!equal(column->default_value, old ? old->default_value : NULL) ||
		list_member_ptr(reshape->retyped, column))
		commands = add_command(commands, AT_ColumnDefault, column->name, column->default_value);
	if (column->not_null && !was_not_null)
		return add_command(commands, AT_SetNotNull, column->name, NULL);
	if (!column->not_null && !is_key && (was_not_null || was_key))
		return add_command(commands, AT_DropNotNull, column->name, NULL);
	return commands;
}

static void
alter_all(void *arg)
{
	Reshape *reshape = arg;
	Dataset *dataset = reshape->dataset;
	List *old_key = primary_key_names(dataset->relid);
	List *commands = NIL;
	List *key;

	drop_constraints(reshape);
	foreach_ptr(char, name, reshape->dropped)
		commands = add_command(commands, AT_DropColumn, name, NULL);
	alter_table(reshape, commands);
	foreach_ptr(Column, column, reshape->retyped)
		retype(dataset, column);

	commands = NIL;
	key = primary_key_names(dataset->relid);
	foreach_ptr(Column, column, reshape->wanted)
	{
		if (list_member_ptr(reshape->added, column))
			commands = add_command(commands, AT_AddColumn, NULL, column->definition);
		else
			commands =
				adjust_column(commands, reshape, column, strings_contain(old_key, column->name),
							  strings_contain(key, column->name));
	}
	alter_table(reshape, commands);
	dataset->constraint_names = add_constraints(reshape);
}

/* Replace the empty table of a new dataset by that of a statement, with the wanted columns. */
void
reshape_replace_table(Reshape *reshape, CreateStmt *statement, const char *comment)
{
	Dataset *dataset = reshape->dataset;
	Oid schema = get_rel_namespace(dataset->relid);
	UserText user_text;

	foreach_ptr(Column, column, reshape->wanted)
		statement->tableElts = lappend(statement->tableElts, column->definition);
	relation_drop(dataset->relid);
	user_text_begin(&user_text, reshape->new->text ? reshape->new->text : "", DECLARED_PREFIX);
	ddl_run((Node *) statement, reshape->new->sql);
	user_text_end(&user_text);

	dataset->relid = get_relname_relid(statement->relation->relname, schema);
	CreateComments(dataset->relid, RelationRelationId, 0, comment);
	reshape->added = NIL;
}

/*
 * Create a new dataset's table in one command if it has many columns, since ADD COLUMN takes time
 * and memory by the square of their number.
 */
void
reshape_create_if_wide(Reshape *reshape, const char *comment)
{
	Oid relid = reshape->dataset->relid;
	CreateStmt *statement = makeNode(CreateStmt);

	if (list_length(reshape->wanted) <= MANY_COLUMNS)
		return;
	statement->relation =
		makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
	reshape_replace_table(reshape, statement, comment);
}

/* Delete all rows, whatever the caller's snapshot.  Streams that read the table will stop. */
void
reshape_empty(Dataset *dataset)
{
	dataset->filled_oid = InvalidOid;
	LockRelationOid(dataset->relid, dry_run_lock_mode(ExclusiveLock));
	PushActiveSnapshot(GetLatestSnapshot());
	table_delete_all(dataset->relid, false, NULL);
	PopActiveSnapshot();
}

/* Widen columns with their values, and pass that down to all that reads them. */
static void
widen(const Dataset *dataset, List *columns)
{
	Migration *migration = migration_begin_at(dataset, ((Column *) linitial(columns))->name);

	alter_dataset(migration, dataset, columns, NIL);
	migration_finish(migration);
}

/*
 * Alter the table as planned, under an exclusive lock.  A materialized view keeps its old rows if
 * they fit the new columns and constraints, and is otherwise emptied.
 */
void
reshape_apply(Reshape *reshape)
{
	Dataset *dataset = reshape->dataset;
	ErrorData *error = NULL;

	LockRelationOid(dataset->relid, dry_run_lock_mode(AccessExclusiveLock));
	reshape_check_readers(reshape);
	if (reshape->widened != NIL)
		widen(dataset, reshape->widened);

	if (dataset->kind == DATASET_VIEW && dataset->last_refresh != 0)
		error = attempt(alter_all, reshape);
	if (error != NULL)
	{
		const char *loss = reshape->allows_loss ? NULL : loss_find_cascade(dataset, NIL);

		if (loss != NULL)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot redefine %s without losing rows", dataset->name),
				errdetail("Its old rows do not fit the new columns: %s.  %s", error->message, loss),
				errhint("Change the query first, refresh, and then add the constraints; or add "
						"allow_loss => true."));
		if (!gaps_will_be_filled(dataset))
			ereport(NOTICE, errmsg("%s is empty until its next refresh", dataset->name),
					errdetail("Its old rows do not fit the new columns: %s.", error->message));
		gaps_note(dataset);
		reshape_empty(dataset);
	}
	if (error != NULL || dataset->kind != DATASET_VIEW || dataset->last_refresh == 0)
		alter_all(reshape);
	dataset->columns = reshape->new->text ? pstrdup(reshape->new->text) : NULL;
	follow_altered_columns(dataset->relid);
}

/*
 * Add the primary key, and leave room in the pages.  A target of apply_changes is loaded in the
 * order of its key, which packs its pages, and then changes all over.  With room on its page a row
 * gets a HOT update, which touches no index.
 */
static void
add_key(const Dataset *dataset, List *key)
{
	Relation table = table_open(dataset->relid, AccessShareLock);
	bool has_options = table->rd_options != NULL;

	table_close(table, NoLock);
	ddl_run_sql("ALTER TABLE %s ADD PRIMARY KEY (%s) WITH (fillfactor = %d)", dataset->name,
				names_join(key), KEY_FILLFACTOR);
	if (!has_options)
		ddl_run_sql("ALTER TABLE %s SET (fillfactor = %d)", dataset->name, KEYED_FILLFACTOR);
}

/* Drop what a target has had in the place of its primary key, before its keys change. */
void
reshape_drop_null_key(const Dataset *dataset)
{
	const char *name = null_keys_find_constraint(dataset);

	if (name != NULL && !strings_contain(dataset->constraint_names, name))
		ddl_run_sql("ALTER TABLE %s DROP CONSTRAINT %s", dataset->name, quote_identifier(name));
}

/* Give a target of apply_changes its primary key, and any table a way to publish its deletes. */
void
reshape_set_key(const Dataset *dataset)
{
	List *key = primary_key_names(dataset->relid);
	List *wanted = dataset_row_key(dataset);
	Relation table;
	char identity;

	if (dry_run_spares(dataset->relid))
		return;
	if (wanted != NIL && key == NIL && null_keys_find_constraint(dataset) == NULL)
	{
		key = wanted;
		add_key(dataset, key);
	}
	else if (wanted != NIL && key != NIL && !strings_same_set(key, wanted))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("the primary key of %s is not on (%s)", dataset->name, names_join(wanted)),
				errhint("Declare it on those columns, or declare no primary key."));

	table = table_open(dataset->relid, AccessShareLock);
	identity = table->rd_rel->relreplident;
	table_close(table, NoLock);
	if (identity != (key == NIL ? REPLICA_IDENTITY_DEFAULT : REPLICA_IDENTITY_FULL))
		return;
	ddl_run_sql("ALTER TABLE %s REPLICA IDENTITY %s", dataset->name,
				key == NIL ? "FULL" : "DEFAULT");
	partitions_follow_identity(dataset);
}
