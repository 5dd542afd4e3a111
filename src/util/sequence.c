/*
 * Taking numbers from our sequences.
 *
 * nextval() would change what lastval() returns to the user whose write we are following, and
 * setval() does not.  A short lock makes reading and setting one step.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/fmgrprotos.h"
#include "utils/snapmgr.h"

#include "util/sequence.h"

/*
 * Return the first value of a sequence that is unused since it was made or restarted.  The caller
 * has it locked.
 */
static int64
first_value(Oid sequence)
{
	Relation relation = relation_open(sequence, NoLock);
	TableScanDesc scan = table_beginscan_strat(relation, SnapshotSelf, 0, NULL, false, false);
	HeapTuple tuple = heap_getnext(scan, ForwardScanDirection);
	int64 value = tuple ? ((Form_pg_sequence_data) GETSTRUCT(tuple))->last_value : 1;

	table_endscan(scan);
	relation_close(relation, NoLock);
	return value;
}

/*
 * Reserve count numbers and return the first; with count 0, just tell which is next.  It needs
 * no rights, and works in a transaction that wrote and then turned read-only.
 */
int64
sequence_take(Oid sequence, int64 count)
{
	return sequence_take_from(sequence, 1, count);
}

/* Like sequence_take(), but skip any numbers below least. */
int64
sequence_take_from(Oid sequence, int64 least, int64 count)
{
	LOCAL_FCINFO(call, 1);
	bool was_read_only = XactReadOnly;
	LOCKTAG tag;
	Oid user;
	int security_context;
	Datum value;
	int64 last;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0].value = ObjectIdGetDatum(sequence);
	call->args[0].isnull = false;
	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, sequence, 0);

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security_context | SECURITY_LOCAL_USERID_CHANGE);
	XactReadOnly = false;
	(void) LockAcquire(&tag, ExclusiveLock, false, false);

	value = pg_sequence_last_value(call);
	last = call->isnull ? first_value(sequence) - 1 : DatumGetInt64(value);
	last = Max(last, least - 1);
	if (count > 0)
		DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence), Int64GetDatum(last + count));

	LockRelease(&tag, ExclusiveLock, false);
	XactReadOnly = was_read_only;
	SetUserIdAndSecContext(user, security_context);
	return last + 1;
}
