/*
 * Defining and redefining streaming tables and materialized views.
 */
#ifndef DLT_DEFINE_DEFINE_H
#define DLT_DEFINE_DEFINE_H

#include "define/request.h"

extern Oid define_dataset(const Request *request);

#endif
