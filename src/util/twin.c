/*
 * The DDL of a dry run, on relations that other transactions are using.
 *
 * ALTER TABLE and its kind would lock those out.  So the command is given a "twin", a private
 * relation with the same columns, and with the same rows if it has to check them.  There it fails
 * if it would have failed.  The twin's new columns are then written into the server's catalog
 * entries of the original, so that the rest of the run can name them.  Those changes never commit,
 * and so need no lock.  The run may still read rows, so a table that has a
 * column retyped is empty from then on.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/dry_run.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/twin.h"

/* Two dry runs must not wait for each other's names. */
RangeVar *
twin_name(void)
{
	static uint32 count = 0;

	return makeRangeVar(INTERNAL_SCHEMA, psprintf("twin_%d_%u", MyProcPid, ++count), -1);
}

/* Write a changed copy of a row of a server's catalog, or with is_new another row. */
static void
write_row(Oid catalog, HeapTuple row, bool is_new)
{
	Relation table = table_open(catalog, RowExclusiveLock);

	if (is_new)
		CatalogTupleInsert(table, row);
	else
		CatalogTupleUpdate(table, &row->t_self, row);
	table_close(table, RowExclusiveLock);

	/* A new column is of no use until its table counts it. */
	if (!is_new)
		CommandCounterIncrement();
}

static HeapTuple
class_row(Oid relid)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	return row;
}

static HeapTuple
column_row(Oid relid, const char *name)
{
	HeapTuple row = SearchSysCacheCopyAttName(relid, name);

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for column \"%s\" of relation %u", name, relid);
	return row;
}

/* Keep the planner from the table's indexes, which no longer match it. */
static void
hide_indexes(Oid relid)
{
	HeapTuple row = class_row(relid);

	((Form_pg_class) GETSTRUCT(row))->relhasindex = false;
	write_row(RelationRelationId, row, false);
}

static void
drop_column(Oid relid, const char *name)
{
	HeapTuple row = column_row(relid, name);
	Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(row);

	namestrcpy(&column->attname, psprintf("........dlt.dropped.%d", column->attnum));
	column->attisdropped = true;
	column->attnotnull = false;
	write_row(AttributeRelationId, row, false);
	hide_indexes(relid);
}

/* Add the twin's column, which all rows then have as null. */
static void
add_column(Oid relid, Oid twin, const char *name)
{
	HeapTuple table = class_row(relid);
	HeapTuple row = column_row(twin, name);
	Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(row);

	column->attrelid = relid;
	column->attnum = ++((Form_pg_class) GETSTRUCT(table))->relnatts;
	column->attnotnull = column->atthasdef = column->atthasmissing = false;
	column->attgenerated = column->attidentity = '\0';
	write_row(AttributeRelationId, row, true);
	write_row(RelationRelationId, table, false);
}

/* Put the values of a column out of reach: the table gets an empty file, and loses statistics. */
static void
hide_values(Oid relid, AttrNumber column)
{
	Relation table = table_open(relid, AccessShareLock);

	RemoveStatistics(relid, column);
	foreach_oid(statistics, RelationGetStatExtList(table))
	{
		RemoveStatisticsDataById(statistics, false);
		RemoveStatisticsDataById(statistics, true);
	}
	if (table->rd_rel->relkind == RELKIND_RELATION)
		RelationSetNewRelfilenumber(table, table->rd_rel->relpersistence);
	table_close(table, NoLock);
	hide_indexes(relid);
}

static void
retype_column(Oid relid, Form_pg_attribute wanted)
{
	HeapTuple row = column_row(relid, NameStr(wanted->attname));
	Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(row);

	if (column->atttypid == wanted->atttypid && column->atttypmod == wanted->atttypmod &&
		column->attcollation == wanted->attcollation)
		return;
	if (column->atttypid != wanted->atttypid)
	{
		hide_values(relid, column->attnum);
		column->atthasmissing = false;
	}
	column->atttypid = wanted->atttypid;
	column->atttypmod = wanted->atttypmod;
	column->attcollation = wanted->attcollation;
	column->attlen = wanted->attlen;
	column->attbyval = wanted->attbyval;
	column->attalign = wanted->attalign;
	column->attstorage = wanted->attstorage;
	write_row(AttributeRelationId, row, false);
}

static void
take_columns(Oid relid, Oid twin)
{
	TupleDesc old = relation_columns(relid);
	TupleDesc new = relation_columns(twin);

	foreach_ptr(char, name, column_names(old))
	{
		if (column_index(new, name) < 0)
			drop_column(relid, name);
	}
	foreach_ptr(char, name, column_names(new))
	{
		if (column_index(old, name) < 0)
			add_column(relid, twin, name);
		else
			retype_column(relid, TupleDescAttr(new, column_index(new, name)));
	}
}

/* How many of the table's rows the commands need in order to fail as they would, as a LIMIT. */
static const char *
rows_needed(Oid relid, List *commands)
{
	const char *limit = "0";

	if (dry_run_has_emptied(relid))
		return limit;
	foreach_node(AlterTableCmd, command, commands)
	{
		if (command->subtype == AT_AddConstraint || command->subtype == AT_SetNotNull)
			return "ALL";
		if (command->subtype == AT_AddColumn)
			limit = "1";
	}
	return limit;
}

/* A foreign key would lock the table that it references, so that only has to exist. */
static List *
without_foreign_keys(List *commands)
{
	List *rest = NIL;

	foreach_node(AlterTableCmd, command, commands)
	{
		if (command->subtype == AT_AddConstraint &&
			castNode(Constraint, command->def)->contype == CONSTR_FOREIGN)
			(void) RangeVarGetRelid(castNode(Constraint, command->def)->pktable, NoLock, false);
		else
			rest = lappend(rest, command);
	}
	return rest;
}

static void
alter_twin(Oid relid, AlterTableStmt *statement, const char *text, DdlRunner run)
{
	RangeVar *name = twin_name();
	Oid user = GetUserId();
	SavedRole saved;
	const char *sql;
	Oid twin;

	if (!relation_is_owned(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
	role_enter_internal(&saved);
	sql = psprintf("CREATE UNLOGGED TABLE %s.%s AS SELECT * FROM %s LIMIT %s", name->schemaname,
				   name->relname, relation_name(relid), rows_needed(relid, statement->cmds));
	run(query_parse(sql, NULL)->utilityStmt, sql);
	twin = internal_relation(name->relname);
	ATExecChangeOwner(twin, user, false, AccessExclusiveLock);
	role_leave(&saved);
	CommandCounterIncrement();

	statement->relation = name;
	run((Node *) statement, text);
	foreach_oid(member, find_all_inheritors(relid, AccessShareLock, NULL))
		take_columns(member, twin);
	relation_drop(twin);
}

static void
alter(AlterTableStmt *statement, const char *text, DdlRunner run)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);

	statement = copyObject(statement);
	statement->cmds = without_foreign_keys(statement->cmds);
	if (statement->cmds == NIL)
		return;
	if (!dry_run_spares(relid))
		run((Node *) statement, text);
	else if (statement->objtype == OBJECT_TABLE)
		alter_twin(relid, statement, text, run);
}

/* Stand in for dropping a spared relation: it gives up its name, and a view what it reads. */
void
twin_hide(Oid relid)
{
	HeapTuple row = class_row(relid);
	Form_pg_class form = (Form_pg_class) GETSTRUCT(row);
	const char *name = twin_name()->relname;
	Oid rule = get_rewrite_oid(relid, ViewSelectRuleName, true);

	namestrcpy(&form->relname, name);
	write_row(RelationRelationId, row, false);
	if (OidIsValid(form->reltype))
		RenameTypeInternal(form->reltype, name, form->relnamespace);
	if (OidIsValid(rule))
		(void) deleteDependencyRecordsFor(RewriteRelationId, rule, false);
	CommandCounterIncrement();
}

/* Give a spared view the query and the columns of a twin. */
void
twin_take_view(Oid view, Oid twin)
{
	HeapTuple old = SearchSysCacheCopy2(RULERELNAME, ObjectIdGetDatum(view),
										CStringGetDatum(ViewSelectRuleName));
	HeapTuple new = SearchSysCacheCopy2(RULERELNAME, ObjectIdGetDatum(twin),
										CStringGetDatum(ViewSelectRuleName));
	Oid rule = ((Form_pg_rewrite) GETSTRUCT(old))->oid;
	Relation rules = table_open(RewriteRelationId, RowExclusiveLock);
	int field = Anum_pg_rewrite_ev_action;
	bool is_null;
	Datum query = heap_getattr(new, field, RelationGetDescr(rules), &is_null);

	old = heap_modify_tuple_by_cols(old, RelationGetDescr(rules), 1, &field, &query, &is_null);
	table_close(rules, NoLock);
	write_row(RewriteRelationId, old, false);
	(void) deleteDependencyRecordsFor(RewriteRelationId, rule, false);
	CommandCounterIncrement();
	(void) changeDependenciesOf(RewriteRelationId, ((Form_pg_rewrite) GETSTRUCT(new))->oid, rule);
	CacheInvalidateRelcacheByRelid(view);
	CommandCounterIncrement();
	take_columns(view, twin);
}

/* The twin is made beside the view, so that the caller needs the same rights. */
static bool
replace_view(ViewStmt *statement, const char *text, DdlRunner run)
{
	Oid view = RangeVarGetRelid(statement->view, NoLock, true);

	if (!statement->replace || !dry_run_spares(view))
		return false;
	statement = copyObject(statement);
	statement->view->relname = twin_name()->relname;
	run((Node *) statement, text);
	twin_take_view(view, RangeVarGetRelid(statement->view, NoLock, false));
	return true;
}

static bool
drop(const DropStmt *statement)
{
	Oid relid;

	if (statement->removeType != OBJECT_TABLE && statement->removeType != OBJECT_VIEW &&
		statement->removeType != OBJECT_INDEX)
		return false;
	relid = RangeVarGetRelid(makeRangeVarFromNameList(linitial(statement->objects)), NoLock, true);
	if (!dry_run_spares(relid))
		return false;
	twin_hide(relid);
	return true;
}

/* Do for a dry run what the statement would.  Returns false if it can be run as it is. */
bool
twin_stand_in(Node *statement, const char *text, DdlRunner run)
{
	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			alter((AlterTableStmt *) statement, text, run);
			return true;
		case T_IndexStmt:
			return dry_run_spares(
				RangeVarGetRelid(((IndexStmt *) statement)->relation, NoLock, true));
		case T_ViewStmt:
			return replace_view((ViewStmt *) statement, text, run);
		case T_DropStmt:
			return drop((DropStmt *) statement);
		default:
			return false;
	}
}
