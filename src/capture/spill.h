/*
 * Captured rows that only a rollback to a savepoint can need again.
 */
#ifndef DLT_SPILL_H
#define DLT_SPILL_H

typedef struct Spill Spill;

extern Spill *spill_create(const char *data, int length);
extern void spill_read(const Spill *spill, char *data, int offset, int length);
extern void spill_retain(Spill *spill);
extern void spill_release(Spill *spill);
extern void spill_close(void);
extern void spill_forget(void);

#endif
