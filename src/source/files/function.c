/*
 * read_files without STREAM: all the rows of all the files, each time.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "source/files/load.h"
#include "source/files/opened.h"
#include "util/compat.h"

PG_FUNCTION_INFO_V1(dlt_read_files);

/* Leaving out a file would make a wrong result, not a late one. */
static void
read_file(FileLoader *loader, const ListedFile *listed)
{
	const OpenedFile *file =
		listed_is_old_enough(listed, loader->call->min_age) ? opened_open(listed) : NULL;

	if (file == NULL)
		return;
	if (!opened_wait_for_quiet(file, &loader->call->format))
		opened_refuse_change(file);
	loader_read(loader, file->span, &(LoadedFile){0});
	if (opened_has_changed(file))
		opened_refuse_change(file);
}

/* The same for each run of one call. */
static char *
call_key(const FileCall *call)
{
	StringInfoData key;

	initStringInfo(&key);
	appendStringInfo(&key, "/%s %d", call->path, call->keeps_rescued);
	for (int i = 0; i < call->desc->natts; i++)
		appendStringInfo(&key, " %s %u", NameStr(TupleDescAttr(call->desc, i)->attname),
						 TupleDescAttr(call->desc, i)->atttypid);
	return key.data;
}

Datum
dlt_read_files(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt file", ALLOCSET_DEFAULT_SIZES);
	Datum args[ARG_COUNT];
	const ListedFile *listed;
	const FileCall *call;
	FileLoader *loader;
	Listing *listing;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	for (int i = 0; i < ARG_COUNT; i++)
		args[i] = PG_GETARG_DATUM(i);
	call = file_call_from_args(args, CreateTupleDescCopy(result->setDesc));
	if (call->is_stream)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream can only be read by a flow"));

	listing = listing_create();
	listing_add(listing, volume_open(call->pattern->volume, GetUserId()), call->pattern);
	loader = loader_create(call, current_file_report, call_key(call));
	loader->sink = sink_to_tuplestore(result->setResult);
	while ((listed = listing_next(listing)) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(context);

		read_file(loader, listed);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
	listing_free(listing);
	MemoryContextDelete(context);
	return (Datum) 0;
}
