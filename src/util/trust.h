/*
 * Whose code the use of a type can run.
 */
#ifndef DLT_UTIL_TRUST_H
#define DLT_UTIL_TRUST_H

extern bool type_is_inert(Oid type);
extern bool type_is_trusted(Oid type, Oid role);

#endif
