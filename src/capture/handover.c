/*
 * Passing a change log from a table to the one that replaces it.
 *
 * Only streams need that, so that they keep what waits for them, and miss nothing that is written
 * after the swap.  The readers of views are dropped on the way: a view starts again by itself.
 * Between the two steps the source has no table, and so outlives a DROP of the old one.
 */
#include "postgres.h"

#include "access/transam.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "capture/buffer.h"
#include "capture/convert.h"
#include "capture/handover.h"
#include "capture/hypertable.h"
#include "capture/logged.h"
#include "capture/member.h"
#include "capture/readers.h"
#include "capture/trigger.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"

/* Do rows wait for a reader that has begun? */
bool
handover_has_backlog(const Log *log, const Reader *reader)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	Backlog backlog;

	backlog_read(log, reader, latest, &backlog);
	UnregisterSnapshot(latest);
	return reader->started && backlog_rows(&backlog) > 0;
}

/* The base type of the successor's column, if a logged value can be had as that; else InvalidOid.
 */
static Oid
type_in_successor(Form_pg_attribute logged, Oid successor)
{
	AttrNumber column = get_attnum(successor, NameStr(logged->attname));
	Oid type = column > 0 ? getBaseType(get_atttype(successor, column)) : InvalidOid;

	if (!OidIsValid(type) || type == logged->atttypid)
		return type;

	/* A cast between other types could run anybody's code. */
	if (type < FirstNormalObjectId && logged->atttypid < FirstNormalObjectId &&
		can_coerce_type(1, &logged->atttypid, &type, COERCION_IMPLICIT))
		return type;
	return InvalidOid;
}

/* Would the logged values that the reader reads be kept, if the log had the successor's columns? */
static bool
keeps_columns(const Log *log, const Reader *reader, Oid successor)
{
	TupleDesc logged = lookup_rowtype_tupdesc_copy(log->row_type, -1);

	foreach_ptr(char, name, reader->columns)
	{
		int attribute = column_index(logged, name);

		if (attribute >= 0 &&
			!OidIsValid(type_in_successor(TupleDescAttr(logged, attribute), successor)))
			return false;
	}
	return true;
}

/* Can the successor take the log over with no loss to any stream?  This holds only under locks. */
bool
handover_is_possible(const Source *source, Oid successor)
{
	const Source *existing = source_by_relid(successor);
	Log log;

	/* A table has one log, and the positions in two cannot be merged. */
	if (member_why_no_log(successor) != NULL || !log_find(source->id, &log) ||
		(existing != NULL && (existing->needs & NEED_WHOLE_ROWS)))
		return false;
	buffer_flush_all();
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		if ((reader->needs & NEED_WHOLE_ROWS) && !keeps_columns(&log, reader, successor) &&
			handover_has_backlog(&log, reader))
			return false;
	}
	return true;
}

/* Part a source from its table.  The caller has locked that against everyone. */
void
handover_detach(Source *source)
{
	buffer_flush_all();
	foreach_oid(member, member_list(source->relid))
		member_drop_triggers(source->id, member);
	hypertable_forget_all_chunks(source->id);
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		if (!(reader->needs & NEED_WHOLE_ROWS))
			reader_delete(reader);
	}
	source->relid = InvalidOid;
	source_save(source);
}

static List *
begin_conversions(const Source *source, Oid successor)
{
	List *conversions = NIL;
	TupleDesc desc;
	Log log;

	(void) log_find(source->id, &log);
	desc = lookup_rowtype_tupdesc_copy(log.row_type, -1);
	foreach_ptr(char, name, column_names(desc))
	{
		Form_pg_attribute logged = TupleDescAttr(desc, column_index(desc, name));
		Oid type = type_in_successor(logged, successor);

		if (OidIsValid(type) && type != logged->atttypid)
			conversions = lappend(conversions, conversion_begin_cast(source, logged, type));
	}
	return conversions;
}

static void
finish_conversion(const Source *source, Conversion *conversion)
{
	conversion_finish(conversion);
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		if (conversion_find_failure(conversion, reader->flow_id) != NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("changes that wait do not fit the columns of %s",
						   relation_name(source->relid)));
	}
}

/* Give a detached source its new table.  The caller has locked that against everyone. */
void
handover_attach(Source *source, Oid successor)
{
	const Source *existing = source_by_relid(successor);
	List *conversions = begin_conversions(source, successor);

	if (existing != NULL)
		readers_forget_source(existing);
	source->relid = successor;
	hypertable_allow_new_chunks();
	foreach_oid(member, member_list(successor))
		member_add_triggers(source->id, successor, member);
	logged_sync_columns(source);
	foreach_ptr(Conversion, conversion, conversions)
		finish_conversion(source, conversion);
	capture_mark(source->id, MARK_REPLACED);
	buffer_flush_all();
}
