/*
 * Giving change events their _source_position, which is a rank in the sense of rank.c.
 *
 * Ranks rise within a partition, but positions interleave all the time, and rarely for one key.  So
 * an event keeps its position if its partition's last few messages show that no other of its key
 * can have reached that.
 *
 * Partitions do not arrive in step, so a batch can bring a change event that is older than one of
 * an earlier batch.  Such a "late" event is not lifted, and its position puts it in its place.  For
 * that, positions must compare across partitions.  So when the source goes on in a log with lower
 * positions, as after a failover, one shift is added to them in all partitions.
 *
 * Ranks tie only for a tombstone and its delete, for the rows of one snapshot, and for an event and
 * its repeats.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "format/debezium/event.h"
#include "source/kafka/position.h"

/* A new log starts so far above all ranks, to leave room for the unread events of the old. */
#define SHIFT_MARGIN (INT64CONST(1) << 44)

/* A truncate's _seq leaves so much room below it, for earlier rows that come late. */
#define TRUNCATE_MARGIN (INT64CONST(1) << 30)

/* A change event on its way to its _source_position. */
typedef struct Event
{
	const Message *message;
	const LogPlace *place;
	const LogMark *mark;
	PartitionRanks *own; /* of its partition */
	bool is_reread;		 /* after a seek */
	bool is_tombstone;
	bool is_key_change; /* it is the delete or the create of one */
	int64 key;			/* a hash */
} Event;

/* Was the event written no later than the mark, by position and by time? */
static bool
is_behind(const LogMark *event, const LogMark *mark)
{
	return event->log == mark->log && log_compare(event, mark) <= 0 && event->time <= mark->time;
}

static bool
is_before(const LogMark *event, const LogMark *mark)
{
	return is_behind(event, mark) && log_compare(event, mark) < 0;
}

/* The mark keeps the latest time, whether or not it goes to the event's position. */
static void
advance_mark(LogMark *mark, const LogMark *event, bool is_further)
{
	int64 time = Max(mark->time, event->time);

	if (is_further)
		*mark = *event;
	mark->time = time;
}

/* Is the event from another log than its partition's last, and so not to be compared with it? */
static bool
starts_log(const Event *event)
{
	const LogMark *mark = event->mark;
	const LogMark *last = &event->own->mark;

	/* A topic that was made anew has ranks, but no mark. */
	if (last->log == LOG_NONE && last->position == 0)
		return event->own->next_position > 0;
	if (last->log != LOG_NONE && last->log != mark->log)
		return true;
	if (mark->position >= last->position)
		return false;
	if (mark->log != LOG_INTERLEAVED)
		return mark->time >= last->time;

	/* Here positions go back all the time, but those of commits and snapshots do not. */
	return mark->time > last->time &&
		   (event->place->op == DEBEZIUM_SNAPSHOT || mark->commit < last->commit);
}

/* Bring the partition's shift up to date.  Returns false if the batch must be merged for that. */
static bool
follow_log(Ranker *self, const Event *event)
{
	TopicRanks *ranks = &self->topic.ranks;
	PartitionRanks *own = event->own;
	bool is_new = !event->place->is_incremental && starts_log(event);

	if (own->position_shift < ranks->position_shift &&
		(is_new || event->mark->time == 0 || event->mark->time >= ranks->shifted_at))
	{
		own->position_shift = ranks->position_shift;
		is_new = true;
	}
	else if (is_new && event->mark->position + own->position_shift < own->next_position &&
			 ranks->next_position < MAX_LOG_POSITION)
	{
		if (!ranker_require_merge(self))
			return false;
		own->position_shift = ranks->position_shift = ranks->next_position + SHIFT_MARGIN;
		ranks->shifted_at = event->mark->time;
		ranks->frontier = self->before.frontier = (LogMark){0};
	}
	if (is_new)
		own->mark = (LogMark){0};
	if (!event->place->is_incremental)
		own->mark.log = event->mark->log;
	return true;
}

/* Has an event that came after this one in the source been ranked already? */
static bool
is_late(const Ranker *self, const Event *event)
{
	if (event->is_reread)
		return true;

	/* A source's clock may go back, so only a truncate, which has no key, is judged by it. */
	if (event->mark->log == LOG_NONE ||
		(event->mark->log == LOG_OF_TIME && event->place->op != DEBEZIUM_TRUNCATE))
		return false;
	return event->own->position_shift < self->topic.ranks.position_shift ||
		   is_before(event->mark, &self->before.frontier);
}

static bool
precedes_truncate(const TopicRanks *ranks, const Event *event)
{
	if (!ranks->has_truncate)
		return false;
	if (event->mark->log == LOG_NONE)
		return event->mark->time != 0 && event->mark->time < ranks->truncate.time;
	if (event->own->position_shift != ranks->truncate_shift)
		return event->own->position_shift < ranks->truncate_shift;
	return is_before(event->mark, &ranks->truncate);
}

/* Two truncates can have one time, so that counts only if the stream has passed it. */
static bool
repeats_truncate(const TopicRanks *ranks, const Event *event)
{
	const LogMark *mark = event->mark;

	return ranks->has_truncate && event->place->op == DEBEZIUM_TRUNCATE && mark->log != LOG_NONE &&
		   is_behind(mark, &ranks->truncate) && mark->position == ranks->truncate.position &&
		   (mark->log != LOG_OF_TIME || mark->time < ranks->frontier.time);
}

static Recall
choose_recall(const Ranker *self, const Event *event)
{
	const LogMark *own = &event->own->mark;
	const LogMark *frontier = self->topic.ranks.is_scattered ? &self->before.frontier : own;

	if (is_before(event->mark, own) || is_before(event->mark, frontier))
		return RECALL_ANY;
	if (event->mark->log != LOG_OF_TIME &&
		(is_behind(event->mark, own) || is_behind(event->mark, frontier)))
		return RECALL_LATEST;
	return RECALL_NONE;
}

/* A snapshot has each key once, so its rows need no order among themselves. */
static bool
continues_snapshot(const Event *event)
{
	const LogPlace *place = event->place;

	return place->op == DEBEZIUM_SNAPSHOT && event->own->last_op == DEBEZIUM_SNAPSHOT &&
		   event->mark->log != LOG_NONE && event->own->last_identity == event->mark->position &&
		   !place->starts_snapshot && !place->is_incremental;
}

static bool
has_header(const Event *event, const char *name)
{
	return message_find_header(event->message, name).data != NULL;
}

/* Does the message bear on its own key and no other, with a position that may interleave? */
static bool
is_about_one_key(const Event *event)
{
	char op = event->place->op;

	if (op == 0)
		return event->is_tombstone;
	return event->mark->log == LOG_INTERLEAVED && op != DEBEZIUM_SNAPSHOT &&
		   op != DEBEZIUM_TRUNCATE && !event->is_key_change;
}

/* Is this rank above all that the partition has given to the message's key? */
static bool
is_free_for_key(const Event *event, int64 rank)
{
	const PartitionRanks *own = event->own;

	if (rank < own->recent_floor || !is_about_one_key(event))
		return false;
	for (int i = 0; i < Min(own->recent_count, RECENT_KEYS); i++)
	{
		if (own->recent_keys[i] == event->key && own->recent_positions[i] >= rank)
			return false;
	}
	return true;
}

static void
note_recent(const Event *event, int64 rank)
{
	PartitionRanks *own = event->own;
	int i = (int) (own->recent_count % RECENT_KEYS);

	if (!is_about_one_key(event))
	{
		own->recent_floor = Max(own->recent_floor, rank + 1);
		return;
	}
	if (own->recent_count++ >= RECENT_KEYS)
		own->recent_floor = Max(own->recent_floor, own->recent_positions[i] + 1);
	own->recent_keys[i] = event->key;
	own->recent_positions[i] = rank;
}

/*
 * A truncate that the stream had passed repeats one that was never read.  It keeps its position
 * unless rows from before it may have been repeated too, and raised above that.
 */
static bool
is_harmless_repeat(const Ranker *self, const Event *event)
{
	const PartitionRanks *own = event->own;

	return event->place->op == DEBEZIUM_TRUNCATE && !self->orders_keys && !own->has_raised &&
		   is_before(event->mark, &own->mark) && event->mark->time < own->mark.time;
}

/* The rank of an event that need not be raised.  Both halves of a change of key have one position.
 */
static int64
natural_rank(const Event *event)
{
	return event->mark->position + event->own->position_shift + has_header(event, OLD_KEY_HEADER);
}

/* The rank of a message that ties with no other. */
static int64
find_new_position(const Ranker *self, const Event *event)
{
	const TopicRanks *ranks = &self->topic.ranks;
	const PartitionRanks *own = event->own;
	bool is_truncate = event->place->op == DEBEZIUM_TRUNCATE;
	int64 natural = 0;
	int64 rank;

	if (event->mark->log != LOG_NONE)
		natural = natural_rank(event);
	else if (event->is_tombstone)
		natural = Max(own->next_position - 1, 0);
	rank = natural;
	if (natural < own->next_position && !is_free_for_key(event, natural) &&
		!is_harmless_repeat(self, event))
		rank = own->next_position;

	/* A truncate that its own partition has raised must also be above what raised the others. */
	if (ranks->is_scattered && (!is_late(self, event) || (is_truncate && rank > natural)))
		rank = Max(rank, self->before.next_position);

	/* A transaction that was open when a snapshot began has lower positions than its rows. */
	if (ranks->is_scattered && !event->is_reread && !is_truncate &&
		event->place->op != DEBEZIUM_SNAPSHOT)
		rank = Max(rank, self->before.snapshot_floor);
	if (precedes_truncate(ranks, event))
		return Min(rank, ranks->truncate_position - 1);
	return ranks->has_truncate && !(event->is_reread && event->mark->log == LOG_NONE) ?
			   Max(rank, ranks->truncate_position + 1) :
			   rank;
}

static void
note_truncate(Ranker *self, const Event *event, int64 position)
{
	TopicRanks *ranks = &self->topic.ranks;

	/* If a repeat was raised, those that follow it must outrank it. */
	if (is_before(event->mark, &event->own->mark) && !is_harmless_repeat(self, event))
		repeats_forget_all(&self->topic);
	ranks->has_truncate = true;
	ranks->truncate = *event->mark;
	ranks->truncate_shift = event->own->position_shift;
	ranks->truncate_position = position;
	if (self->orders_keys)
	{
		ranks->late_seq = ranks->next_seq;
		ranks->truncate_seq =
			Max(ranks->next_seq, event->message->offset + event->own->seq_shift) + TRUNCATE_MARGIN;
		ranks->next_seq = ranks->truncate_seq + 1;
	}
}

static void
note_new_event(Ranker *self, const Event *event, int64 position)
{
	TopicRanks *ranks = &self->topic.ranks;
	char op = event->place->op;

	if (op == DEBEZIUM_TRUNCATE && !precedes_truncate(ranks, event))
		note_truncate(self, event, position);
	if (op == DEBEZIUM_SNAPSHOT && !event->place->is_incremental)
		ranks->snapshot_floor = Max(ranks->snapshot_floor, position + 1);
	if (event->mark->log == LOG_NONE)
		return;
	event->own->has_raised |= position > event->mark->position + event->own->position_shift;
	if (!event->is_reread && event->own->position_shift == ranks->position_shift)
		advance_mark(&ranks->frontier, event->mark, !is_behind(event->mark, &ranks->frontier));
	if (op != DEBEZIUM_SNAPSHOT)
		advance_mark(&event->own->mark, event->mark,
					 log_compare(event->mark, &event->own->mark) > 0);
}

/*
 * Is an event that repeats_find() does not know a repeat all the same, of one that has left the
 * ring?  Its natural rank is then at most that of its original, so it changes no row.  As a new
 * event, a change of key would take its unchanged values from whichever row has the old key by now.
 *
 * Once a repeat has ranked as new, those that follow it must too, so as to outrank it.
 */
static bool
is_old_repeat(Ranker *self, const Event *event, const RankedEvent *entry)
{
	TopicRanks *ranks = &self->topic.ranks;
	const LogMark *mark = event->mark;
	const LogMark *last = &event->own->mark;

	if (mark->log != LOG_INTERLEAVED || event->place->op == DEBEZIUM_TRUNCATE ||
		!is_before(mark, last))
		return false;

	/* Without their commits, only the times tell a repeat from a transaction that was open. */
	if (((mark->commit != 0 && last->commit != 0) || mark->time < last->time) &&
		mark->time > ranks->renewed_until && mark->time >= ranks->shifted_at &&
		repeats_is_too_old(self->repeats, entry))
		return true;
	ranks->renewed_until = Max(ranks->renewed_until, Max(last->time, ranks->frontier.time));
	return false;
}

/*
 * Find the _source_position of a change event.  A repeat gets that of its original; any other event
 * is ranked as new, and remembered.  Returns false if the batch must be merged.
 */
static bool
rank_event(Ranker *self, const Event *event, int64 *position)
{
	const LogPlace *place = event->place;
	const LogMark *mark = event->mark;
	bool is_remembered =
		self->repeats != NULL && mark->log != LOG_NONE && place->op != DEBEZIUM_SNAPSHOT;
	RankedEvent entry = {event->key,
						 (int64) hash_combine64(hash_combine64(place->digest, mark->position),
												mark->time + place->op),
						 mark->position, mark->time};

	if (is_remembered && repeats_find(self->repeats, &entry, choose_recall(self, event)))
	{
		*position = entry.rank;
		return true;
	}
	if (is_remembered && is_old_repeat(self, event, &entry))
	{
		*position = natural_rank(event);
		return true;
	}
	if (mark->log != LOG_NONE && !follow_log(self, event))
		return false;
	if ((place->op == DEBEZIUM_TRUNCATE || event->is_key_change) && !ranker_require_merge(self))
		return false;
	if (repeats_truncate(&self->topic.ranks, event))
	{
		*position = self->topic.ranks.truncate_position;
		return true;
	}
	entry.rank = *position =
		continues_snapshot(event) ? event->own->last_position : find_new_position(self, event);
	note_new_event(self, event, *position);
	if (is_remembered)
		repeats_add(self->repeats, &entry);
	return true;
}

/* For a tombstone, or a message that could not be read as an event. */
static int64
rank_other(Ranker *self, const Event *event)
{
	const PartitionRanks *own = event->own;

	if (event->is_tombstone && own->last_op == DEBEZIUM_DELETE && own->last_identity == event->key)
		return own->last_position;
	if (self->repeats != NULL)
		repeats_forget_key(self->repeats, event->key);
	return find_new_position(self, event);
}

/* Rank any message of a topic of change events.  Returns false if the batch must be merged. */
static bool
rank_change(Ranker *self, const Event *event, Rank *rank)
{
	TopicRanks *ranks = &self->topic.ranks;
	PartitionRanks *own = event->own;
	KafkaOffset *offset = &self->offsets[event->message->partition];
	const LogPlace *place = event->place;

	if (!event->is_reread)
	{
		own->next_position = Max(own->next_position, own->unread_floor);
		own->recent_floor = Max(own->recent_floor, own->unread_floor);
	}
	if (place->op == 0)
		rank->position = rank_other(self, event);
	else if (!rank_event(self, event, &rank->position))
		return false;

	note_recent(event, rank->position);
	own->last_op = (uint8) place->op;
	own->last_identity = place->op == DEBEZIUM_DELETE ? event->key : event->mark->position;
	own->last_position = rank->position;
	own->next_position = Max(own->next_position, rank->position + 1);
	ranks->next_position = Max(ranks->next_position, own->next_position);
	if (place->op != 0 && place->at != 0 &&
		(place->op == DEBEZIUM_DELETE || offset->logged_at == 0 || place->at > offset->logged_at))
		offset->logged_at = place->at;
	rank->at = offset->logged_at;
	return true;
}

/* Set the rank's position and time.  Returns false if the batch must be merged. */
bool
position_rank(Ranker *self, const Message *message, const LogPlace *place, bool is_deleted,
			  Rank *rank)
{
	KafkaOffset *offset = &self->offsets[message->partition];
	Event event = {message, place, &place->mark, &offset->ranks};

	event.is_reread = offset_is_reread(offset, message);
	event.is_tombstone = place->op == 0 && is_deleted;
	event.is_key_change = has_header(&event, NEW_KEY_HEADER) || has_header(&event, OLD_KEY_HEADER);
	event.key = repeats_hash_key(message->key.data, message->key.length);
	return rank_change(self, &event, rank);
}
