/*
 * Retyping and dropping the columns of a table that datasets read.
 *
 * Before a column changes we detach its readers, and afterwards we convert the changes that wait in
 * the log.  These steps serve a user's ALTER TABLE (alter_command.c) and a dataset's own columns.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "capture/convert.h"
#include "capture/follow.h"
#include "capture/log.h"
#include "capture/member.h"
#include "catalog/definition.h"
#include "define/alter.h"
#include "define/retype.h"
#include "define/unread.h"
#include "define/widen.h"
#include "define/zone.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/relation.h"

/* The retyping of one column of one member of a table. */
typedef struct Retyping
{
	Oid relid;
	const char *name;
	Conversion *conversion; /* NULL if it has no log, or that needs none */
	List *indifferent;		/* the ids of the flows that read it, but have no use for its values */
} Retyping;

/* The commands under way.  One may run another, from a function or an event trigger. */
static dlist_head alterations = DLIST_STATIC_INIT(alterations);

Alteration *
alteration_find(const AlterTableStmt *statement)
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
Alteration *
alteration_open(const AlterTableStmt *statement, Oid relid)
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
bool
alter_is_plain_cast(const Node *using, const Column *column)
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
			   alter_is_plain_cast(cast->arg, column);
	}
	return IsA(using, ColumnRef) &&
		   equal(llast(((const ColumnRef *) using)->fields), makeString(column->name));
}

static Impact
impact_of(const Column *old, const Column *new, const Node *using)
{
	if (!alter_is_plain_cast(using, new))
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
List *
alter_begin_retyping(Migration *migration, Oid relid, const Column *column, Node *using)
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

void
alter_finish_retypings(Oid relid, List *retypings)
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

		retypings = list_concat(
			retypings, alter_begin_retyping(migration, dataset->relid, column, using->val));
	}
	alteration = alteration_open(NULL, dataset->relid);
	retype_columns(dataset->relid, columns, nulled);
	MemoryContextDelete(alteration->context);
	alter_finish_retypings(dataset->relid, retypings);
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
