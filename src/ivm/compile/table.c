/*
 * The steps that read a source's log.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/member.h"
#include "ivm/compile/failure.h"
#include "ivm/compile/table.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/walk.h"

/* Vars that are numbered as in the table. */
static List *
table_vars(Oid relid, List *columns)
{
	Relation table = table_open(relid, AccessShareLock);
	List *vars = NIL;

	foreach_int(number, columns)
		vars = lappend(vars, number > 0 ? column_var(RelationGetDescr(table), number - 1) :
										  makeVar(1, 0, table->rd_rel->reltype, -1, InvalidOid, 0));
	table_close(table, NoLock);
	return vars;
}

/* Make a TABLE step for some columns of a table, by number.  Number 0 is the whole row. */
Step *
table_step(Oid relid, List *columns, bool is_only)
{
	List *key = is_only ? relation_primary_key(relid) : member_primary_key(relid);
	List *vars = table_vars(relid, columns);
	Step *step = step_create(STEP_TABLE, NIL, vars);

	step->relid = relid;
	step->is_only = is_only;
	step->columns = columns;
	step->targets = vars;
	foreach_int(number, columns)
	{
		if (list_member_int(key, number))
			step->key = lappend_int(step->key, foreach_current_index(number));
	}
	step->has_key = key != NIL && list_length(step->key) == list_length(key);
	return step;
}

/*
 * Have the table's step test what it can of a join's conditions, and give only the columns that
 * the rest and the targets read.  It tests rows before they are netted, which is what makes that
 * worth while, and so also sees rows that came and went.
 */
Rows *
table_narrow(Level *level, const Rows *table, List **quals, List *targets)
{
	List *own = list_copy(table->step->quals);
	List *rest = NIL;
	List *numbers = NIL;
	List *columns;
	Step *step;

	foreach_ptr(Node, qual, *quals)
	{
		if (expr_vars(qual) != NIL && expr_reads_only(qual, table->columns) && !expr_may_fail(qual))
			own = lappend(own,
						  expr_substitute(expr_bind(qual, table->columns), table->step->targets));
		else
			rest = lappend(rest, qual);
	}
	columns = vars_read(table->columns, (Node *) list_make2(rest, targets));
	if (list_length(rest) == list_length(*quals) &&
		list_length(columns) == list_length(table->columns))
		return rows_create(level, table->step, columns);

	*quals = rest;
	foreach_node(Var, var, columns)
		numbers = lappend_int(
			numbers, list_nth_int(table->step->columns, vars_position(table->columns, var)));
	step = table_step(table->step->relid, numbers, table->step->is_only);
	step->quals = own;
	return rows_create(level, step, columns);
}
