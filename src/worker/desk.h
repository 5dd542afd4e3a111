/*
 * A scheduler's desk: its claim to its database, and where it gets its news.
 */
#ifndef DLT_DESK_H
#define DLT_DESK_H

#include "util/board.h"

extern bool desk_claim(Oid database);
extern void desk_note_connected(void);
extern void desk_set_state(bool is_serving, bool is_listening);
extern News desk_take_news(void);
extern bool desk_try_leave(TimestampTz due_at);

extern void desk_set_starving(bool is_starving);
extern bool desk_is_crowded(void);
extern bool desk_try_yield(TimestampTz now, TimestampTz due_at);

#endif
