/*
 * read_files without STREAM: all the rows of all the files, each time.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "format/file/reader.h"
#include "growth/watch.h"
#include "source/files/load.h"
#include "source/files/opened.h"
#include "source/files/routine.h"
#include "source/files/table_log.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"

CHECKED_FUNCTION_INFO_V1(dlt_read_files);

static bool
is_for_snapshot(void)
{
	const FileReport *report = files_active_report();

	return report != NULL && report->flow->kind == FLOW_SNAPSHOT;
}

/* An export that has failed, or has only begun, must not be taken for an empty snapshot. */
static void
refuse_empty_snapshot(const char *what)
{
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_FILE), errmsg("the snapshot in \"%s\" is missing", what),
		errhint(
			"To delete every key, give a file with just a header or an empty array, and refresh with allow_loss => true."));
}

/*
 * Read one file and return true, unless its writer has not committed it.  Fail if it is not ready:
 * leaving it out would make a wrong result, not a late one.
 */
static bool
read_file(FileLoader *loader, const ListedFile *listed)
{
	const OpenedFile *file = opened_open(listed);

	if (file != NULL &&
		table_logs_check(loader->logs, listed,
						 file_format_detect(file->span, &loader->call->format)) != COMMIT_DONE)
		return false;
	if (file == NULL || !listed_is_old_enough(listed, loader->call->min_age))
		PLACE_ERROR((Place){listed->name}, ERRCODE_OBJECT_IN_USE,
					file ? "it is younger than min_age" : "it has just been removed or replaced",
					errhint("Without STREAM all files must be ready.  Refresh later."));
	if (file->span.size == 0 && is_for_snapshot())
		refuse_empty_snapshot(listed->name);
	if (!opened_wait_for_quiet(file, &loader->call->format))
		opened_refuse_change(file);
	loader_read(loader, file->span, &(LoadedFile){0});
	if (opened_has_changed(file))
		opened_refuse_change(file);
	return true;
}

/* A key that each run of one call has alike; see reject_key_is_whole(). */
static char *
call_key(const FileCall *call, Datum options)
{
	StringInfoData key;

	initStringInfo(&key);
	appendStringInfo(&key, "/%s %d %s", call->path, call->keeps_rescued,
					 strings_join(strings_from_array(options), " "));
	for (int i = 0; i < call->desc->natts; i++)
		appendStringInfo(&key, " %s %u %d", NameStr(TupleDescAttr(call->desc, i)->attname),
						 TupleDescAttr(call->desc, i)->atttypid,
						 TupleDescAttr(call->desc, i)->atttypmod);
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
	FileCall *call;
	FileLoader *loader;
	Listing *listing;
	bool has_files = false;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	for (int i = 0; i < ARG_COUNT; i++)
		args[i] = PG_GETARG_DATUM(i);
	call = file_call_from_args(args, CreateTupleDescCopy(result->setDesc));
	if (call->is_stream)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream can only be read by a flow"));

	call->unused = files_find_unused(call);
	listing = listing_create();
	listing_add(listing, volume_open(call->pattern->volume, GetUserId()), call->pattern);
	loader = loader_create(call, files_active_report(), call_key(call, args[ARG_OPTIONS]));
	loader->sink = sink_to_tuplestore(result->setResult);
	listing_prefetch(listing);
	while ((listed = listing_next(listing)) != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(context);

		has_files |= read_file(loader, listed);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
	if (loader->findings != NULL)
		watch_interrupt(loader->findings->watch);
	if (!has_files && is_for_snapshot())
		refuse_empty_snapshot(call->path);
	listing_free(listing);
	MemoryContextDelete(context);
	return (Datum) 0;
}
