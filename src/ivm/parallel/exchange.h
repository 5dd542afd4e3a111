/*
 * Sharing the rows of a large delta between a chain and parallel workers.
 */
#ifndef DLT_EXCHANGE_H
#define DLT_EXCHANGE_H

#include "ivm/join/chain.h"

typedef struct Exchange Exchange;

extern Exchange *exchange_begin(Joiner *joiner, const ChainPlan *plan, double rows, RowSink output);
extern RowSink exchange_input(Exchange *exchange);
extern void exchange_end(Exchange *exchange);

#endif
