/*
 * Starting capture ahead of a definition that will go on to load rows.
 *
 * A change to what is captured locks out a table's writers until commit, which is too long if the
 * transaction has yet to fill a dataset.  So such a definition notes its demands, and is rolled
 * back.  A task starts to capture all that they need, and commits a "placeholder" on each table: a
 * reader of no dataset, which keeps the log from being cleaned.  The definition then runs again.
 * Its readers take the placeholders' places as it commits, and for that it needs no lock.
 *
 * The placeholders are filed under one of the datasets to be filled, with its negated id as their
 * flow, and a lock on that id shows that they are in use.  Any that are left, after a rollback or
 * where the definition has dropped a reader, are swept up by another task.  That one is started as
 * the transaction ends, and by each refresh of the dataset until it has succeeded.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "capture/member.h"
#include "capture/placeholder.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"
#include "util/task.h"
#include "util/value.h"

#define TITLE "dlt capture upkeep"

/* A writer that a task waits for might be waiting for its caller, which no one would detect. */
#define TASK_TIMEOUT_MS 10000

/* What a task is to do. */
typedef struct Order
{
	int32 dataset_id;
	int timeout_ms;
	List *demands;
} Order;

/* Of the running definition.  The list is in TopTransactionContext. */
static bool is_noting = false;
static List *wanted = NIL;
static int32 in_use = 0; /* the dataset that its placeholders are filed under */

/* All datasets that this transaction has used so, in TopTransactionContext. */
static List *used = NIL;

PGDLLEXPORT void dlt_place_placeholders(const char *argument);
PGDLLEXPORT void dlt_sweep_placeholders(const char *argument);

static LOCKTAG
lock_tag(int32 dataset_id)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, internal_relation("reader"), dataset_id, 0);
	return tag;
}

static void
lock_placeholders(int32 dataset_id)
{
	LOCKTAG tag = lock_tag(dataset_id);

	(void) LockAcquire(&tag, ExclusiveLock, false, false);
}

static void
set_lock_timeout(int milliseconds)
{
	SetConfigOption("lock_timeout", psprintf("%d", milliseconds), PGC_SUSET, PGC_S_OVERRIDE);
}

static void
set_placeholders(int32 dataset_id, List *demands)
{
	readers_set(0, -dataset_id, BOOTSTRAP_SUPERUSERID, demands);
}

static void
sweep(void *dataset_id)
{
	set_placeholders(*(int32 *) dataset_id, NIL);
}

static void
sweep_briefly(void *dataset_id)
{
	retry_run_briefly(sweep, dataset_id);
}

void
dlt_sweep_placeholders(const char *argument)
{
	int32 dataset_id = pg_strtoint32(argument);

	/* The transaction that started us has yet to end, and no writer waits behind this lock. */
	set_lock_timeout(TASK_TIMEOUT_MS);
	lock_placeholders(dataset_id);
	task_do_unless_locked(sweep_briefly, &dataset_id);
}

static void
start_sweep(int32 dataset_id)
{
	(void) task_start(TITLE, "dlt_sweep_placeholders", psprintf("%d", dataset_id));
}

/* Are there placeholders under this dataset, other than our own?  If unused, they are swept up. */
bool
placeholders_are_left(int32 dataset_id)
{
	LOCKTAG tag;

	if (list_member_int(used, dataset_id) || reader_list_of_flow(-dataset_id) == NIL)
		return false;
	tag = lock_tag(dataset_id);
	if (LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL)
	{
		(void) LockRelease(&tag, ExclusiveLock, false);
		start_sweep(dataset_id);
	}
	return true;
}

/* The dataset is being dropped.  Our own placeholders are seen to when the transaction ends. */
void
placeholders_drop(int32 dataset_id)
{
	if (list_member_int(used, dataset_id) || reader_list_of_flow(-dataset_id) == NIL)
		return;
	lock_placeholders(dataset_id);
	set_placeholders(dataset_id, NIL);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	List *ids = used;

	used = NIL;
	foreach_int(id, ids)
	{
		if (event == XACT_EVENT_ABORT ||
			(event == XACT_EVENT_PRE_COMMIT && reader_list_of_flow(-id) != NIL))
			start_sweep(id);
	}
}

static void
place(void *arg)
{
	const Order *order = arg;
	const Dataset *dataset = dataset_by_id(order->dataset_id);

	if (dataset == NULL || !OidIsValid(dataset->owner))
		return;
	set_placeholders(dataset->id, NIL);
	set_placeholders(dataset->id, order->demands);

	/* Its next plan must look for placeholders, in case they stay. */
	CacheInvalidateRelcacheByRelid(dataset->relid);
}

static void
place_patiently(void *order)
{
	set_lock_timeout(((Order *) order)->timeout_ms);
	retry_run(place, order);
}

/* The argument is an array of text: the numbers of an Order, and each demand's columns. */
void
dlt_place_placeholders(const char *argument)
{
	List *texts = strings_from_array(value_from_text(pstrdup(argument), TEXTARRAYOID, -1));
	List *numbers = stringToNode(linitial(texts));
	Order order = {linitial_int(numbers), lsecond_int(numbers)};

	for (int i = 1; i < list_length(texts); i++)
	{
		Demand demand = {(Oid) list_nth_int(numbers, 2 * i), list_nth_int(numbers, 2 * i + 1),
						 strings_from_array(value_from_text(list_nth(texts, i), TEXTARRAYOID, -1))};

		order.demands = demand_merge(order.demands, &demand);
	}
	task_do_unless_locked(place_patiently, &order);
}

static char *
pack(const Order *order)
{
	List *numbers = list_make2_int(order->dataset_id, order->timeout_ms);
	List *texts = NIL;

	foreach_ptr(Demand, demand, order->demands)
	{
		numbers = lappend_int(lappend_int(numbers, (int) demand->relid), demand->needs);
		texts = lappend(texts, value_to_text(strings_to_array(demand->columns), TEXTARRAYOID));
	}
	return value_to_text(strings_to_array(lcons(nodeToString(numbers), texts)), TEXTARRAYOID);
}

/* Start to note what a definition locks writers out for; see placeholders_end(). */
void
placeholders_begin(void)
{
	is_noting = true;
}

/* Note a demand, unless its table was closed to writers for another reason. */
void
placeholders_note(const Demand *demand, bool is_locked)
{
	MemoryContext previous;
	Demand copy = {demand->relid, demand->needs};

	foreach_ptr(Demand, earlier, wanted)
		is_locked &= earlier->relid != demand->relid;
	if (!is_noting || is_locked)
		return;
	previous = MemoryContextSwitchTo(TopTransactionContext);
	foreach_ptr(char, name, demand->columns)
		copy.columns = lappend(copy.columns, pstrdup(name));
	wanted = demand_merge(wanted, &copy);
	MemoryContextSwitchTo(previous);
}

bool
placeholders_are_wanted(void)
{
	return wanted != NIL;
}

/* Would a task have to wait for this transaction, to lock out the table's writers? */
static bool
is_in_our_hands(Oid relid)
{
	foreach_oid(member, member_list(relid))
	{
		if (CheckRelationOidLockedByMe(member, RowExclusiveLock, true))
			return true;
	}
	return false;
}

/*
 * Have a task serve the noted demands, now that the definition has been rolled back.  It may get no
 * worker or no lock, so the definition must look at what it achieved.
 */
void
placeholders_place(int32 dataset_id)
{
	static bool is_registered = false;
	Order order = {dataset_id,
				   LockTimeout > 0 ? Min(LockTimeout, TASK_TIMEOUT_MS) : TASK_TIMEOUT_MS};
	bool is_first_use = !list_member_int(used, dataset_id);
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

	if (!is_registered)
		RegisterXactCallback(at_transaction_end, NULL);
	is_registered = true;
	used = list_append_unique_int(used, dataset_id);
	MemoryContextSwitchTo(previous);
	lock_placeholders(dataset_id);
	foreach_ptr(Demand, demand, wanted)
	{
		if (demand->needs != 0 && SearchSysCacheExists1(RELOID, ObjectIdGetDatum(demand->relid)) &&
			!is_in_our_hands(demand->relid))
			order.demands = lappend(order.demands, demand);
	}
	placeholders_end();
	in_use = dataset_id;

	/* The task would wait for rows that we have changed, or start too late for our snapshot. */
	if (order.demands == NIL || !is_first_use || IsolationUsesXactSnapshot())
		return;
	task_run(TITLE, "dlt_place_placeholders", pack(&order));
	AcceptInvalidationMessages();
}

/* Is a definition running that must not lock writers out? */
bool
placeholders_are_in_use(void)
{
	return in_use != 0;
}

/* The running definition's placeholder on this source, or NULL. */
const Reader *
placeholder_find(const Source *source)
{
	return IsolationUsesXactSnapshot() ? NULL : reader_get(-in_use, source->id);
}

/* Make a placeholder that asks for nothing and holds no batch.  It is there to be swept up. */
static void
save_spent(int32 source_id)
{
	IdRange all = {1, PG_INT64_MAX - 1};

	reader_save(&(Reader){.flow_id = -in_use,
						  .source_id = source_id,
						  .started = true,
						  .consumed = list_make1(&all)});
}

/* Delete a reader, and leave it to the sweep to capture less. */
void
placeholder_take_over(const Reader *reader)
{
	Reader *placeholder = reader_get(-in_use, reader->source_id);

	reader_delete(reader);
	if (placeholder == NULL)
	{
		save_spent(reader->source_id);
		return;
	}

	/* placeholders_remove() leaves a placeholder that is marked as started. */
	placeholder->started = true;
	reader_save(placeholder);
}

/* The definition has set its readers.  Others go on seeing the placeholders until it commits. */
void
placeholders_remove(void)
{
	foreach_ptr(Reader, placeholder, reader_list_of_flow(-in_use))
	{
		if (placeholder->started || list_length(reader_list_of_source(placeholder->source_id)) == 1)
			save_spent(placeholder->source_id);
		else
			reader_delete(placeholder);
	}
}

/* Must follow placeholders_begin(), after an error too. */
void
placeholders_end(void)
{
	is_noting = false;
	wanted = NIL;
	in_use = 0;
}
