/*
 * The changes that this transaction has yet to write to logs.
 */
#ifndef DLT_BUFFER_H
#define DLT_BUFFER_H

#include "capture/log.h"

typedef struct LogBuffer LogBuffer;

extern void buffer_init(void);
extern LogBuffer *buffer_begin_change(const Log *log, int needs);
extern void buffer_add_row(LogBuffer *buffer, char op, CommandId command, Datum row);
extern void buffer_end_change(LogBuffer *buffer, char op);
extern void buffer_end_netting(const Log *log);
extern void buffer_add_mark(const Log *log, int mark);
extern void buffer_flush_all(void);

#endif
