/*
 * Rows with field names, which SQL can get only from a subquery's whole row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "util/names.h"

PG_FUNCTION_INFO_V1(dlt_named_row);

/* Given an array of names and a row, return the row with those names for its fields. */
Datum
dlt_named_row(PG_FUNCTION_ARGS)
{
	HeapTupleHeader header = PG_GETARG_HEAPTUPLEHEADER(1);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc given = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(header),
												  HeapTupleHeaderGetTypMod(header));
	List *names = strings_from_array(PG_GETARG_DATUM(0));
	Datum *values = palloc(sizeof(Datum) * given->natts);
	bool *nulls = palloc(sizeof(bool) * given->natts);

	if (list_member_ptr(names, NULL))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the name of a field cannot be null"));
	heap_deform_tuple(&tuple, given, values, nulls);
	for (int i = 0; i < Min(given->natts, list_length(names)); i++)
		namestrcpy(&TupleDescAttr(given, i)->attname, list_nth(names, i));
	given->tdtypeid = RECORDOID;
	given->tdtypmod = -1;
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(given), values, nulls));
}
