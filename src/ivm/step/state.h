/*
 * The state tables of steps.
 */
#ifndef DLT_STATE_H
#define DLT_STATE_H

#include "catalog/dataset.h"
#include "ivm/step/step.h"
#include "write/target.h"
#include "write/writer.h"

extern char *state_name(int32 dataset_id, int number);
extern int32 state_dataset_id(Oid relid);
extern List *state_stripped_domains(const Step *step);
extern bool state_fits(const Step *step);
extern bool state_is_whole(const Dataset *dataset, const Step *step);
extern void state_create(const Step *step, const Dataset *dataset);
extern Target *state_target(const Step *step);
extern Target *state_indexed_target(const Step *step);
extern void state_analyze(const Step *step);
extern void state_count_rows(Dataset *dataset, const Step *step, const Tally *tally);
extern void states_empty(const Dataset *dataset);
extern void states_drop(int32 dataset_id, int keep);
extern void states_follow_dataset(const Dataset *dataset);

#endif
