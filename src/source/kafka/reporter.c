/*
 * Telling Kafka how far this database's flows have read.
 *
 * Positions in sinks' topics go to the stores' consumer group, and all positions go to the group
 * that a server names.  A task does that, so brokers that refuse or are slow hold up no refresh.
 * It reports all that the catalog holds, and so nothing that was rolled back or dropped.
 *
 * The tasks of a database take turns, so that an older report cannot overtake a newer.  At most
 * one waits for its turn, which is enough: it reads the catalog only then.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_foreign_server.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/definition.h"
#include "catalog/failure.h"
#include "catalog/quarantine.h"
#include "catalog/reporter.h"
#include "catalog/update.h"
#include "kafka/group.h"
#include "kafka/report.h"
#include "source/kafka/reporter.h"
#include "source/source.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/role.h"
#include "util/task.h"

/* The longest wait for the commit of the transaction that started the task. */
#define COMMIT_TIMEOUT "10s"

/* SQL's functions take advisory locks of the kinds 1 and 2. */
#define ADVISORY_KIND 0x7270

/* The two advisory locks: one for the task that waits, and one for the task that reports. */
typedef enum Turn
{
	TURN_NEXT,
	TURN_NOW
} Turn;

/* A topic of one server, and the flows that read it. */
typedef struct Reading
{
	Report *report;
	char *server_name;
	Oid owner; /* of the first flow, whose Kafka user reports */
	bool is_of_sink;
	List *unstarted;	 /* the calls of the flows that have no position in it yet */
	KafkaServer *server; /* NULL unless it is reported on */
} Reading;

/* What goes to one group through one connection. */
typedef struct Commit
{
	const KafkaServer *server;
	const char *group;
	List *offsets;
} Commit;

typedef struct Reporter
{
	TransactionId awaited;
	List *updates; /* the active ones */
	List *readings;
	List *commits;
	int log_level;
} Reporter;

PGDLLEXPORT void dlt_report_offsets(const char *argument);

/* Call when a flow has read a topic or been moved in it, in the transaction that stores its
 * offsets. */
void
reporter_note_offsets(const FlowOffsets *flow_offsets, bool is_continuous)
{
	const KafkaServer *server =
		kafka_server_get(flow_offsets->call->server, flow_offsets->dataset->owner);

	if (server->reports && (flow_offsets->topic->is_of_sink || server->group != NULL))
		reporter_note_reading(is_continuous, flow_offsets->is_changed);
}

static Reading *
find_reading(Reporter *self, char *server_name, const char *topic, Oid owner)
{
	Reading *new;

	foreach_ptr(Reading, reading, self->readings)
	{
		if (strcmp(reading->report->topic, topic) == 0 &&
			strcmp(reading->server_name, server_name) == 0)
			return reading;
	}
	new = palloc(sizeof(Reading));
	*new = (Reading){report_for_topic(topic), server_name, owner};
	new->report->reporter = psprintf(UINT64_FORMAT "/%u", GetSystemIdentifier(), MyDatabaseId);
	self->readings = lappend(self->readings, new);
	return new;
}

/* An idle continuous update leaves no trace in the catalog, but reads all the time. */
static bool
is_followed(const Reporter *self, const Dataset *dataset)
{
	foreach_ptr(Update, update, self->updates)
	{
		if (update->is_continuous && update->state == UPDATE_RUNNING &&
			update_selects(update, dataset))
			return true;
	}
	return false;
}

static void
add_flow(Reporter *self, const Dataset *dataset, const Flow *flow, KafkaCall *call,
		 const char *topic)
{
	Reading *reading = find_reading(self, call->server, topic, dataset->owner);
	Report *report = reading->report;
	const KafkaTopic *stored = offset_find_topic(flow->id, topic);
	List *offsets = offset_list(flow->id, topic);
	LastError error = failure_find_event(dataset->id);

	reading->is_of_sink |= stored != NULL && stored->is_of_sink;
	if (error.sqlstate == 0 && is_followed(self, dataset))
		report->at = GetCurrentTimestamp();
	else
		report->at = Max(report->at, error.at);
	if (report->sqlstate == 0)
		report->sqlstate = error.sqlstate;
	report->has_quarantined |= quarantine_has_record(dataset->id);
	if (offsets == NIL)
		reading->unstarted = lappend(reading->unstarted, call);
	foreach_ptr(KafkaOffset, offset, offsets)
	{
		if (kafka_call_takes(call, offset->partition))
			report_add_position(report, offset->partition, offset->next);
	}
}

/* A flow that is yet to read the topic has all of it to read. */
static void
add_unstarted(const Reading *reading)
{
	foreach_ptr(KafkaCall, call, reading->unstarted)
	{
		for (int i = 0; i < reading->report->count; i++)
		{
			if (kafka_call_takes(call, i))
				report_add_position(reading->report, i, 0);
		}
	}
}

/* Find the flows that read Kafka.  No user's table is locked, so that nobody has to wait. */
static void
find_readings(Reporter *self)
{
	self->updates = update_list_active();
	foreach_ptr(Flow, flow, flow_all())
	{
		const Dataset *dataset = flow->topics != NIL ? dataset_by_id(flow->dataset_id) : NULL;
		SavedRole saved;
		List *calls;

		if (dataset == NULL || !OidIsValid(dataset->owner) || flow->done)
			continue;
		role_enter(dataset->owner, flow->settings, &saved);
		calls = sources_find_calls(&kafka_source, definition_peek(flow->definition));
		role_leave(&saved);
		foreach_ptr(KafkaCall, call, calls)
		{
			foreach_ptr(char, topic, call->topics)
				add_flow(self, dataset, flow, call, topic);
		}
	}
	foreach_ptr(Reading, reading, self->readings)
		add_unstarted(reading);
}

static Commit *
find_commit(Reporter *self, const KafkaServer *server, const char *group)
{
	Commit *new;

	foreach_ptr(Commit, commit, self->commits)
	{
		if (strcmp(commit->server->identity, server->identity) == 0 &&
			strcmp(commit->group, group) == 0)
			return commit;
	}
	new = palloc(sizeof(Commit));
	*new = (Commit){server, group};
	self->commits = lappend(self->commits, new);
	return new;
}

static void
add_offsets(Reporter *self, const Reading *reading, const char *group, List *others)
{
	const Report *report = reading->report;
	const char *note = report_write_note(report, others);

	for (int i = 0; i < report->count; i++)
	{
		Commit *commit;
		GroupOffset *offset;

		if (report->positions[i] == NOT_READ)
			continue;
		commit = find_commit(self, reading->server, group);
		offset = palloc(sizeof(GroupOffset));
		*offset = (GroupOffset){report->topic, i, report->positions[i], note};
		commit->offsets = lappend(commit->offsets, offset);
	}
}

/* The reports on all sinks' topics of the reading's server. */
static List *
sink_reports_beside(const Reporter *self, const Reading *reading)
{
	List *reports = NIL;

	foreach_ptr(Reading, other, self->readings)
	{
		if (other->is_of_sink && strcmp(other->server_name, reading->server_name) == 0)
			reports = lappend(reports, other->report);
	}
	return reports;
}

static void
log_trouble(const Reporter *self, const ErrorData *error)
{
	if (error != NULL)
		ereport(self->log_level, errmsg("could not report offsets to Kafka: %s", error->message),
				error->detail ? errdetail("%s", error->detail) : 0,
				error->hint ? errhint("%s", error->hint) : 0);
}

static void
find_server(void *arg)
{
	Reading *reading = arg;

	reading->server = kafka_server_get(reading->server_name, reading->owner);
}

static void
plan_commits(Reporter *self)
{
	foreach_ptr(Reading, reading, self->readings)
	{
		/* The server may be gone, or be forbidden by now.  The flow's own error says so. */
		if (attempt_anything(find_server, reading) != NULL || !reading->server->reports)
			continue;
		if (reading->is_of_sink)
			add_offsets(self, reading, STORES_GROUP, sink_reports_beside(self, reading));
		if (reading->server->group != NULL)
			add_offsets(self, reading, reading->server->group, NIL);
	}
}

/* Of a session's locks, only advisory ones are always released when its process ends. */
static LOCKTAG
tag_of(Turn turn)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, ForeignServerRelationId, turn, ADVISORY_KIND);
	return tag;
}

/* Returns false if another task is waiting already.  The turn lasts until this process ends. */
static bool
await_turn(const Reporter *self)
{
	LOCKTAG next = tag_of(TURN_NEXT);
	LOCKTAG now = tag_of(TURN_NOW);

	SetConfigOption("lock_timeout", COMMIT_TIMEOUT, PGC_SUSET, PGC_S_OVERRIDE);
	if (TransactionIdIsValid(self->awaited))
		XactLockTableWait(self->awaited, NULL, NULL, XLTW_None);
	if (LockAcquire(&next, ExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	SetConfigOption("lock_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	(void) LockAcquire(&now, ExclusiveLock, true, false);
	(void) LockRelease(&next, ExclusiveLock, true);
	task_give_way_to_locks();
	return true;
}

/* Leaves no transaction open, so that no lock or snapshot is held while brokers are waited for. */
static void
prepare(void *arg)
{
	Reporter *self = arg;

	if (await_turn(self))
	{
		AcceptInvalidationMessages();
		find_readings(self);
		plan_commits(self);
	}
	task_commit();
}

/* The client ends with the process, since closing it could wait for the brokers. */
static void
send_commit(void *arg)
{
	const Commit *commit = arg;

	group_commit(group_connect(commit->server, commit->group), commit->group, commit->offsets);
}

void
dlt_report_offsets(const char *argument)
{
	Reporter self = {0};
	int logs = 0;

	(void) sscanf(argument, REPORTER_ARGUMENT, &self.awaited, &logs);
	self.log_level = logs ? LOG : DEBUG1;
	MemoryContextSwitchTo(TopMemoryContext);
	log_trouble(&self, task_try(prepare, &self));
	foreach_ptr(Commit, commit, self.commits)
		log_trouble(&self, task_try(send_commit, commit));

	/* A task is to end inside a transaction. */
	task_begin_transaction();
}
