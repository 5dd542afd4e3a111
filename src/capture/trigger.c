/*
 * Turning a table's changes into rows of its log.
 *
 * One row-level trigger serves all of a source's readers.  It runs as whoever is writing, so it
 * needs no rights and runs no user's code.  It learns of new readers by cache invalidation and
 * not from its snapshot, so a writer with an old snapshot captures what they need.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "capture/buffer.h"
#include "capture/extensions.h"
#include "capture/hypertable.h"
#include "capture/member.h"
#include "capture/narrow.h"
#include "capture/trigger.h"
#include "catalog/dataset.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/dry_run.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/restore.h"
#include "util/row.h"

/* How one member table feeds one log. */
typedef struct Capture
{
	uint64 key; /* the source's id and the member's OID */
	bool is_valid;
	bool has_log;
	bool is_member;
	bool is_child;					/* it is not the source's own table */
	char trigger_name[NAMEDATALEN]; /* of the row trigger */
	MemoryContext context;
	Log log;
	int needs;		/* 0 if the table and the log no longer agree: changes are only counted */
	TupleDesc desc; /* of the log's row type */
	int *columns;	/* for each of its attributes, the member's column, or -1 */
	int column_limit;
	bool is_verbatim;	  /* the member's rows are laid out just as the log's are */
	Narrowing *narrowing; /* NULL if updates and deletes are logged whole, or not at all */
	Datum *values;
	bool *nulls;
} Capture;

static HTAB *captures = NULL;

/* The last TRUNCATE of a whole partitioned source, so that its members' triggers can skip it. */
static struct
{
	int32 source_id;
	TransactionId xid;
	CommandId command;
} truncating;

PG_FUNCTION_INFO_V1(dlt_capture);

static void
invalidate(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS status;
	Capture *capture;

	hash_seq_init(&status, captures);
	while ((capture = hash_seq_search(&status)) != NULL)
	{
		if (!OidIsValid(relid) || relid == (Oid) capture->key || relid == capture->log.table)
			capture->is_valid = false;
	}
}

void
capture_init(void)
{
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Capture)};

	captures = hash_create("dlt captures", 16, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
}

/* Map the log's attributes to a member's columns by name, since members may differ in order. */
static void
map_columns(Capture *capture, const Source *source, TupleDesc table_desc)
{
	MemoryContext previous = MemoryContextSwitchTo(capture->context);
	TupleDesc desc = lookup_rowtype_tupdesc_copy(capture->log.row_type, -1);

	capture->desc = desc;
	capture->columns = palloc(sizeof(int) * desc->natts);
	capture->values = palloc0(sizeof(Datum) * desc->natts);
	capture->nulls = palloc(sizeof(bool) * desc->natts);
	MemoryContextSwitchTo(previous);

	capture->needs = source->needs;
	capture->column_limit = 0;
	capture->is_verbatim = desc->natts == table_desc->natts;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute logged = TupleDescAttr(desc, i);
		int column = -1;

		if (!logged->attisdropped && strings_contain(source->columns, NameStr(logged->attname)))
		{
			column = column_index(table_desc, NameStr(logged->attname));
			if (column < 0 ||
				getBaseType(TupleDescAttr(table_desc, column)->atttypid) != logged->atttypid)
				capture->needs = 0;
		}
		capture->columns[i] = column;
		capture->is_verbatim &= column == i;
		capture->column_limit = Max(capture->column_limit, column + 1);
	}
}

/* Fill in a cache entry from the catalog. */
static void
build(Capture *capture, int32 source_id, Relation table)
{
	Source *source;

	if (capture->context == NULL)
		capture->context =
			AllocSetContextCreate(CacheMemoryContext, "dlt capture", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(capture->context);

	/* A schema-only copy of a database has the trigger and the log, but no readers. */
	capture->is_valid = false;
	source = source_by_id(source_id);
	capture->has_log = source != NULL && log_find(source_id, &capture->log);
	if (!capture->has_log)
		return;
	capture->is_member = list_member_oid(member_ancestors(RelationGetRelid(table)), source->relid);
	capture->is_child = RelationGetRelid(table) != source->relid;
	strlcpy(capture->trigger_name, member_row_trigger_name(source_id), NAMEDATALEN);
	if (capture->is_member)
		hypertable_note_chunk(source, RelationGetRelid(table));
	map_columns(capture, source, RelationGetDescr(table));
	capture->narrowing = NULL;
	if ((capture->needs & NEED_DELTAS) && !(capture->needs & NEED_CHANGES))
		capture->narrowing = narrow_prepare(source, RelationGetDescr(table), capture->context);

	/* What we have read cannot change under the caller's lock on the table. */
	capture->is_valid = !dry_run_is_on();
}

static Capture *
lookup(int32 source_id, Relation table)
{
	static Capture *capture = NULL; /* the last one; entries are never removed */
	uint64 key = ((uint64) source_id << 32) | RelationGetRelid(table);

	if (capture == NULL || capture->key != key)
	{
		bool found;

		capture = hash_search(captures, &key, HASH_ENTER, &found);
		if (!found)
			*capture = (Capture){.key = key};
	}
	if (!capture->is_valid)
		build(capture, source_id, table);
	return capture;
}

/*
 * Convert a row to the log's row type, and buffer it.  Unless it is NULL, wanted tells for each of
 * the member's columns whether to log it.
 */
static void
add_row(Capture *capture, LogBuffer *buffer, char op, CommandId command, TupleTableSlot *row,
		const bool *wanted)
{
	if (capture->is_child)
		op |= OP_OF_CHILD;

	/* Fast path: copy the stored tuple whole, without deforming it. */
	if (capture->is_verbatim && wanted == NULL && TTS_IS_BUFFERTUPLE(row))
	{
		HeapTuple tuple = ExecFetchSlotHeapTuple(row, false, NULL);

		/* A row older than a column lacks its default. */
		if (HeapTupleHeaderGetNatts(tuple->t_data) == capture->desc->natts)
		{
			buffer_add_row(buffer, op, command, heap_copy_tuple_as_datum(tuple, capture->desc));
			return;
		}
	}

	slot_getsomeattrs(row, capture->column_limit);
	for (int i = 0; i < capture->desc->natts; i++)
	{
		int column = capture->columns[i];
		Datum value;

		capture->nulls[i] = column < 0 || row->tts_isnull[column] || (wanted && !wanted[column]);
		if (capture->nulls[i])
			continue;
		value = row->tts_values[column];
		if (TupleDescAttr(capture->desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(value)))
			value =
				PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)));
		capture->values[i] = value;
	}
	buffer_add_row(
		buffer, op, command,
		HeapTupleGetDatum(heap_form_tuple(capture->desc, capture->values, capture->nulls)));
}

/* Count a change, and buffer as much of its rows as the source's readers need. */
static void
add_change(Capture *capture, char op, CommandId command, TupleTableSlot *old_row,
		   TupleTableSlot *new_row)
{
	Narrowing *narrowing = capture->narrowing;
	bool has_streams = (capture->needs & NEED_WHOLE_ROWS) != 0;
	bool needs_old_rows = (capture->needs & (NEED_DELTAS | NEED_CHANGES)) != 0;
	int needs = capture->needs;
	const bool *wanted = NULL;
	LogBuffer *buffer;

	if (narrowing != NULL && op == OP_UPDATE_NEW)
		needs_old_rows = narrow_update(narrowing, old_row, new_row, &wanted);
	else if (narrowing != NULL && (op == OP_DELETE || !has_streams))
		wanted = narrowing->read_by_any;

	/* A stream has to learn that there was an update, even of a column that nobody reads. */
	if (needs == NEED_DELTAS && !needs_old_rows)
		return;
	if (narrowing != NULL && narrowing->omits_others)
		needs |= NEED_ONLY_AFFECTED;

	buffer = buffer_begin_change(&capture->log, needs);
	if (op == OP_UPDATE_NEW && needs_old_rows)
	{
		add_row(capture, buffer, OP_UPDATE_OLD, command, old_row, wanted);
		add_row(capture, buffer, OP_UPDATE_NEW, command, new_row, wanted);
	}
	else if (op == OP_INSERT && needs != 0)
		add_row(capture, buffer, op, command, new_row, wanted);
	else if (op == OP_DELETE && needs_old_rows)
		add_row(capture, buffer, op, command, old_row, wanted);
	else if (op == OP_PURGE && needs != 0 && old_row != NULL)
		add_row(capture, buffer, op, command, old_row, wanted);
	buffer_end_change(buffer, op);
}

/*
 * Log a change that fired no trigger; an update is OP_UPDATE_NEW.  A purge that no reader needs
 * to see may come without its row.  Call in a short-lived memory context.
 */
void
capture_change(int32 source_id, Relation table, char op, TupleTableSlot *old_row,
			   TupleTableSlot *new_row)
{
	Capture *capture = lookup(source_id, table);

	if (capture->has_log)
		add_change(capture, op, GetCurrentCommandId(false), old_row, new_row);
}

void
capture_mark(int32 source_id, int mark)
{
	Log log;

	if (log_find(source_id, &log))
		buffer_add_mark(&log, mark);
}

static void
capture_all_rows(const Source *source, Relation member, char op)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(member, snapshot, 0, NULL);
	TupleTableSlot *row = table_slot_create(member, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		capture_change(source->id, member, op, row, row);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(row_context);
}

/*
 * Does a sink read the source?  With only_new, count only those that have never been refreshed.
 *
 * A sink's refresh can send rows and then be rolled back.  So each row that the source holds must
 * be in the sink's outbox or get into the log, and before the first refresh the outbox has none.
 */
static bool
has_sink(const Source *source, bool only_new)
{
	/* Another version's catalog cannot be asked, and logging the rows is right for any reader. */
	if (!extension_is_current())
		return true;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		const Dataset *dataset = dataset_by_id(reader->dataset_id);

		if (dataset != NULL && dataset->kind == DATASET_SINK && !(only_new && reader->started))
			return true;
	}
	return false;
}

/*
 * A partition or child brings its rows into a source, or takes them away.  The caller has it
 * locked.  The rows are logged only for readers that cannot do without; views can rebuild.
 */
void
capture_rows_arriving(const Source *source, Relation member)
{
	if (relation_is_empty(RelationGetRelid(member)))
		return;
	member_lock_set(source);
	if ((source->needs & NEED_WHOLE_ROWS) || has_sink(source, false))
		capture_all_rows(source, member, OP_INSERT);
	capture_mark(source->id, (source->needs & NEED_WHOLE_ROWS) ? MARK_MOVED : MARK_REWRITTEN);
}

void
capture_rows_leaving(const Source *source, Relation member)
{
	/* Even if it is empty now, an older snapshot could have seen rows in it. */
	bool is_empty = relation_is_empty(RelationGetRelid(member));

	if ((source->needs & NEED_CHANGES) || has_sink(source, true))
		capture_all_rows(source, member, OP_DELETE);
	capture_mark(source->id,
				 is_empty || (source->needs & NEED_CHANGES) ? MARK_MOVED : MARK_REMOVED);
}

/* TRUNCATE has locked the members. */
static void
capture_rows_truncated(const Source *source)
{
	foreach_oid(relid, member_list(source->relid))
	{
		Relation member = table_open(relid, AccessShareLock);

		if (member->rd_rel->relkind == RELKIND_RELATION)
			capture_all_rows(source, member, OP_DELETE);
		table_close(member, NoLock);
	}
}

/*
 * Log the TRUNCATE of a whole source as a mark, and that of one member as its rows leaving.  The
 * trigger of a partitioned table or a hypertable fires before those of its members.
 */
static void
before_truncate(int32 source_id, Relation table)
{
	Source *source = source_by_id(source_id);
	bool is_root = source->relid == RelationGetRelid(table);
	bool takes_all_members = is_root && (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
										 table_is_hypertable(source->relid));

	if (takes_all_members || (is_root && list_length(member_list(source->relid)) == 1))
	{
		if (has_sink(source, true))
			capture_rows_truncated(source);
		capture_mark(source_id, MARK_TRUNCATED);
		if (!takes_all_members)
			return;
		hypertable_forget_all_chunks(source_id);
		truncating.source_id = source_id;
		truncating.xid = GetCurrentTransactionId();
		truncating.command = GetCurrentCommandId(false);
	}
	else if (truncating.source_id != source_id || truncating.xid != GetCurrentTransactionId() ||
			 truncating.command != GetCurrentCommandId(false))
		capture_rows_leaving(source, table);
}

/*
 * Return the id of the command that made a change.  Triggers do not fire in the order of the
 * changes when one of them changes other rows, but command ids give the order for each row.
 */
static CommandId
command_of_change(const TriggerData *data)
{
	if (data->tg_relation->rd_rel->relam != HEAP_TABLE_AM_OID)
		return GetCurrentCommandId(false);
	if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		return HeapTupleHeaderGetCmin(data->tg_trigtuple->t_data);
	return HeapTupleHeaderGetCmax(data->tg_trigtuple->t_data);
}

/* The trigger function, for AFTER ROW and TRUNCATE.  Its argument is the source's id. */
Datum
dlt_capture(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	int32 source_id;
	Capture *capture;
	CommandId command = FirstCommandId;

	if (!CALLED_AS_TRIGGER(fcinfo) || data->tg_trigger->tgnargs != 1 ||
		TRIGGER_FIRED_BY_TRUNCATE(data->tg_event) ==
			(TRIGGER_FIRED_FOR_ROW(data->tg_event) && TRIGGER_FIRED_AFTER(data->tg_event)))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the triggers that dlt creates"));

	source_id = pg_strtoint32(data->tg_trigger->tgargs[0]);
	capture = lookup(source_id, data->tg_relation);
	if (!capture->has_log || !capture->is_member || restore_is_loading_rows())
		return PointerGetDatum(NULL);

	/* With TimescaleDB any role may use this function, but none may use our triggers' names. */
	if (TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
	{
		if (trigger_name_to_source(data->tg_trigger->tgname) == source_id)
			before_truncate(source_id, data->tg_relation);
		return PointerGetDatum(NULL);
	}
	if (strcmp(data->tg_trigger->tgname, capture->trigger_name) != 0)
		return PointerGetDatum(NULL);

	if (capture->needs & NEED_CHANGES)
		command = command_of_change(data);
	if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		add_change(capture, OP_INSERT, command, NULL, data->tg_trigslot);
	else if (TRIGGER_FIRED_BY_DELETE(data->tg_event))
		add_change(capture, OP_DELETE, command, data->tg_trigslot, NULL);
	else
		add_change(capture, OP_UPDATE_NEW, command, data->tg_trigslot, data->tg_newslot);
	return PointerGetDatum(NULL);
}
