/*
 * Converting the changes that wait in a log, when a column of its table is retyped.
 *
 * The log's row type loses the column's attribute and gains a new one, so a batch can be decoded
 * whichever version of it a snapshot sees.  Each batch is then written again under its own id, with
 * the value moved from the dropped attribute to the new one.  If that fails for a batch, the column
 * counts as a LateColumn up to there.
 *
 * The caller has locked the table exclusively, so nobody else reads or writes its log.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "capture/buffer.h"
#include "capture/convert.h"
#include "capture/logged.h"
#include "capture/position.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/dry_run.h"
#include "util/errors.h"
#include "util/role.h"
#include "util/value.h"

struct Conversion
{
	Log log;
	const char *name;
	Oid old_type;
	int old_attribute;
	Expr *expression; /* over a row of the old value alone; NULL if it needs more than that */
	bool keeps_nulls;
	LateColumn late; /* as the column was; its last_batch is 0 if it was none */

	TupleDesc desc; /* of the new row type */
	int new_attribute;
	ExprState *state;
	ExprContext *context;
	const Batch *batch; /* that is being converted */
	Datum rows;			/* its new ones */

	int64 last_failed; /* batch, or 0 */
	char *failure;
	char *new_late_value; /* or NULL */
};

/* Make the expression read the first column of a row.  NULL unless the old value decides it. */
static Expr *
over_one_value(Node *expression, AttrNumber number)
{
	expression = copyObject(expression);
	if (contain_volatile_functions(expression))
		return NULL;
	foreach_node(Var, var, pull_var_clause(expression, 0))
	{
		if (var->varattno != number)
			return NULL;
		var->varattno = 1;
	}
	return (Expr *) expression;
}

/* NULL if the log does not have the column.  A dry run leaves the log alone. */
static Conversion *
create_conversion(const Source *source, const char *name)
{
	Conversion *self = palloc0(sizeof(Conversion));

	if (!log_find(source->id, &self->log) || dry_run_is_on())
		return NULL;
	buffer_flush_all();
	self->old_attribute = column_index(lookup_rowtype_tupdesc_copy(self->log.row_type, -1), name);
	if (self->old_attribute < 0)
		return NULL;
	self->name = name;
	foreach_ptr(LateColumn, late, source->late_columns)
	{
		if (strcmp(late->name, name) == 0)
			self->late = *late;
	}
	return self;
}

/*
 * Call before the column is retyped.  The expression gives its new value from a row of the table.
 * Returns NULL if the log does not have the column.
 */
Conversion *
conversion_begin(const Source *source, const char *name, Node *expression, bool keeps_nulls)
{
	Conversion *self = create_conversion(source, name);
	AttrNumber number = get_attnum(source->relid, name);

	if (self == NULL)
		return NULL;
	self->old_type = get_atttype(source->relid, number);
	self->expression = over_one_value(expression, number);
	self->keeps_nulls = keeps_nulls;
	return self;
}

/* Begin a conversion that casts one of the log's attributes implicitly.  It needs no table. */
Conversion *
conversion_begin_cast(const Source *source, Form_pg_attribute logged, Oid type)
{
	Conversion *self = create_conversion(source, NameStr(logged->attname));
	Var *value = makeVar(1, 1, logged->atttypid, -1, logged->attcollation, 0);

	if (self == NULL)
		return NULL;
	self->old_type = logged->atttypid;
	self->expression =
		(Expr *) coerce_to_target_type(NULL, (Node *) value, logged->atttypid, type, -1,
									   COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
	self->keeps_nulls = true;
	return self;
}

static Datum
convert_row(Conversion *self, HeapTupleHeader header, Datum *values, bool *nulls)
{
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleTableSlot *old = self->context->ecxt_scantuple;

	heap_deform_tuple(&tuple, self->desc, values, nulls);
	old->tts_values[0] = values[self->old_attribute];
	old->tts_isnull[0] = nulls[self->old_attribute];
	if (self->batch->id <= self->late.last_batch)
	{
		old->tts_values[0] = value_from_text(self->late.value, getBaseType(self->old_type), -1);
		old->tts_isnull[0] = false;
	}
	nulls[self->old_attribute] = nulls[self->new_attribute] = true;
	if (!old->tts_isnull[0] || !self->keeps_nulls)
		values[self->new_attribute] =
			ExecEvalExpr(self->state, self->context, &nulls[self->new_attribute]);
	return heap_copy_tuple_as_datum(heap_form_tuple(self->desc, values, nulls), self->desc);
}

static void
convert_rows(void *arg)
{
	Conversion *self = arg;
	Datum *values = palloc(sizeof(Datum) * self->desc->natts);
	bool *nulls = palloc(sizeof(bool) * self->desc->natts);
	Datum *rows;
	int count;

	if (self->state == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the new value does not follow from the old one alone"));
	deconstruct_array(DatumGetArrayTypeP(self->batch->rows), self->log.row_type, -1, false,
					  TYPALIGN_DOUBLE, &rows, NULL, &count);
	for (int i = 0; i < count; i++)
		rows[i] = convert_row(self, (HeapTupleHeader) DatumGetPointer(rows[i]), values, nulls);
	self->rows = PointerGetDatum(
		construct_array(rows, count, self->log.row_type, -1, false, TYPALIGN_DOUBLE));
}

/* Convert the value that the rows older than the column have. */
static void
convert_late_value(void *arg)
{
	Conversion *self = arg;
	TupleTableSlot *old = self->context->ecxt_scantuple;
	int guc_level;
	bool is_null;
	Datum value;

	old->tts_values[0] = value_from_text(self->late.value, getBaseType(self->old_type), -1);
	old->tts_isnull[0] = false;
	value = ExecEvalExpr(self->state, self->context, &is_null);
	if (is_null)
		return;
	guc_level = NewGUCNestLevel();
	guc_use_portable_styles();
	self->new_late_value = value_to_text(value, exprType((Node *) self->expression));
	AtEOXact_GUC(false, guc_level);
}

static void
prepare_expression(Conversion *self)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, self->name, self->old_type, -1, 0);
	self->context = CreateStandaloneExprContext();
	self->context->ecxt_scantuple =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	if (self->expression != NULL)
		self->state = ExecInitExpr(expression_planner(self->expression), NULL);
}

static void
convert_batches(Conversion *self)
{
	MemoryContext batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt batch", ALLOCSET_DEFAULT_SIZES);
	IdRange ids = {self->late.value ? 1 : self->late.last_batch + 1, PG_INT64_MAX};
	LogScan *scan;

	prepare_expression(self);
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	scan = log_scan_begin(&self->log, list_make1(&ids), GetActiveSnapshot());
	while ((self->batch = log_scan_next(scan)) != NULL)
	{
		MemoryContext previous;
		const ErrorData *error;

		if (self->batch->rows == (Datum) 0)
			continue;
		previous = MemoryContextSwitchTo(batch_context);
		error = attempt(convert_rows, self);
		if (error == NULL)
			log_replace_rows(scan, self->rows);
		MemoryContextSwitchTo(previous);
		if (error != NULL)
		{
			self->last_failed = self->batch->id;
			self->failure = self->failure ? self->failure : pstrdup(error->message);
		}
		MemoryContextReset(batch_context);
	}
	log_scan_end(scan);
	if (self->late.value != NULL && self->state != NULL && self->last_failed == 0)
		(void) attempt(convert_late_value, self);
	PopActiveSnapshot();
	FreeExprContext(self->context, true);
	MemoryContextDelete(batch_context);
	CommandCounterIncrement();
}

/* Call once the column has its new type, as the role and under the settings that retyped it. */
void
conversion_finish(Conversion *self)
{
	Source *source = source_by_id(self->log.source_id);
	int64 last_unknown = self->late.value ? 0 : self->late.last_batch;

	/* A cascade may have taken the last reader. */
	if (source == NULL)
		return;
	logged_renew_column(source, self->name);
	self->desc = lookup_rowtype_tupdesc_copy(self->log.row_type, -1);
	self->new_attribute = column_index(self->desc, self->name);
	if (self->new_attribute < 0)
		return;
	convert_batches(self);
	if (self->new_late_value != NULL)
		logged_set_late_column(source, self->name, self->late.last_batch, self->new_late_value);
	else
		logged_set_late_column(source, self->name, Max(last_unknown, self->last_failed), NULL);
	source_save(source);
}

/* If the flow has yet to stream a batch that could not be converted, the error; else NULL. */
const char *
conversion_find_failure(const Conversion *self, int32 flow_id)
{
	const Reader *reader = reader_get(flow_id, self->log.source_id);
	Snapshot latest;
	Backlog backlog;

	if (self->failure == NULL || reader == NULL || !(reader->needs & NEED_WHOLE_ROWS))
		return NULL;
	latest = RegisterSnapshot(GetLatestSnapshot());
	backlog_read(&self->log, reader, latest, &backlog);
	UnregisterSnapshot(latest);
	if (!reader->started && backlog.counts.purges == 0)
		return NULL;
	return backlog.first_with_rows <= self->last_failed ? self->failure : NULL;
}
