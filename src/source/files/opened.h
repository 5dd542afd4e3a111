/*
 * Opening a listed file, once it has stopped changing.
 */
#ifndef DLT_OPENED_H
#define DLT_OPENED_H

#include "format/file/bytes.h"
#include "format/value/options.h"
#include "source/files/listing.h"

typedef struct OpenedFile
{
	const StoreRoutine *store;
	FileSpan span;	 /* all of it, as it was when opened */
	FileStamp stamp; /* to be stored with what is read from it */
	TimestampTz quiet_since;
} OpenedFile;

extern OpenedFile *opened_open(const ListedFile *listed);
extern bool opened_starts_with(const OpenedFile *file, const LoadedFile *loaded);
extern bool opened_may_be_cut(FileSpan span, const FormatOptions *options);
extern bool opened_wait_for_quiet(const OpenedFile *file, const FormatOptions *options);
extern bool opened_has_changed(const OpenedFile *file);
extern void opened_refuse_change(const OpenedFile *file);

extern bool listed_is_old_enough(const ListedFile *listed, int64 min_age);

#endif
