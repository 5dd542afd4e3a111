/*
 * The size of the server's lock table.
 */
#ifndef DLT_SLOTS_H
#define DLT_SLOTS_H

extern int64 slots_available(void);
extern int slots_hint(int64 needed);
extern void slots_expect(Oid relid, int64 count);
extern void slots_explain_error(void);

extern int64 slots_taken_on_standby(void);
extern void slots_take_on_standby(int64 count);

#endif
