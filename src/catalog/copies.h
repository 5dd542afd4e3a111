/*
 * Telling a developer's copies from production.
 */
#ifndef DLT_COPIES_H
#define DLT_COPIES_H

extern bool copy_is_one(Oid relid);
extern bool copy_gives_way(Oid reader, Oid relid);

#endif
