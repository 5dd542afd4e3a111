/*
 * Where a dataset's rows came from, other than its present flows.
 */
#ifndef DLT_PROVENANCE_H
#define DLT_PROVENANCE_H

#include "nodes/pg_list.h"

typedef enum ProvenanceKind
{
	PROVENANCE_USER = 'u',		   /* rows were inserted, updated or attached by hand */
	PROVENANCE_FORMER_INPUT = 'f', /* a flow has been dropped, or has ceased to read something */
	PROVENANCE_LOST_FLOW = 'l',	   /* a cascade took a flow, and nobody has yet accepted that */
	PROVENANCE_UNEVEN = 't', /* totals are not just what their query makes of all rows so far */
	PROVENANCE_UNKNOWN = '?' /* the rows are older than this record */
} ProvenanceKind;

/* catalog.sql describes the fields. */
typedef struct Provenance
{
	int32 dataset_id;
	ProvenanceKind kind;
	bool is_default;
	Oid relid;
	char *flow;
	char *input;
	char *query;
} Provenance;

extern List *provenance_list(int32 dataset_id);
extern void provenance_add(const Provenance *entry);
extern void provenance_note_user(int32 dataset_id);
extern void provenance_note_uneven(int32 dataset_id);
extern void provenance_remove_lost_flow(int32 dataset_id, const char *flow);
extern void provenance_forget_rows(int32 dataset_id);
extern void provenance_clear(int32 dataset_id);

#endif
