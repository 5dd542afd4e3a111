/*
 * A target of apply_changes: whether a drafted flow fits it, and what follows from its flows.
 */
#ifndef DLT_KEYED_H
#define DLT_KEYED_H

#include "define/declared.h"
#include "define/keyed_draft.h"

extern bool keyed_term_fits(Node *term, Oid type, bool is_clock);
extern bool keyed_term_widens(Node *term, Form_pg_attribute stored);
extern List *keyed_sequence_of(const Flow *flow);
extern char *keyed_describe_misfit(const KeyedDraft *draft, const Dataset *dataset);
extern char *keyed_describe_loss(const KeyedDraft *draft, const Dataset *dataset,
								 const Flow *old_flow, const Query *query);
extern bool keyed_outranks_seeds(const KeyedDraft *draft, const Dataset *dataset,
								 List *other_flows);
extern bool keyed_keeps_primary_key(const KeyedDraft *draft, const Dataset *dataset);
extern List *keyed_period_columns(const KeyedDraft *draft, const Dataset *dataset,
								  bool starts_afresh);
extern bool keyed_set_tracking(const Request *request, Dataset *dataset);
extern void keyed_settle(Dataset *dataset);
extern void keyed_follow_swap(const Dataset *dataset);

#endif
