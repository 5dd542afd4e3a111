/*
 * What Citus and TimescaleDB have made of a table.
 */
#ifndef DLT_EXTENSIONS_H
#define DLT_EXTENSIONS_H

extern bool extensions_have_timescale(void);
extern bool table_is_hypertable(Oid relid);
extern bool table_is_compressed(Oid relid);
extern const char *table_what_hides_changes(Oid relid);

#endif
