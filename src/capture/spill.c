/*
 * Captured rows that only a rollback to a savepoint can need again.
 *
 * They stay in memory up to work_mem, and beyond that go to one temporary file.  All of it belongs
 * to the top transaction, so it outlives the subtransaction that made it.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "capture/spill.h"

#define NO_FILE (-1)

struct Spill
{
	int references;
	int length;
	char *data; /* NULL if it is in the file */
	off_t offset;
};

static int64 memory_used = 0;
static File file = NO_FILE;
static off_t file_end = 0;
static int spills_in_file = 0;

static void
open_file(void)
{
	ResourceOwner previous = CurrentResourceOwner;

	PrepareTempTablespaces();
	CurrentResourceOwner = TopTransactionResourceOwner;
	file = OpenTemporaryFile(false);
	CurrentResourceOwner = previous;
}

/* Copy the data into a new spill, to which the caller holds the only reference. */
Spill *
spill_create(const char *data, int length)
{
	Spill *spill = MemoryContextAllocZero(TopTransactionContext, sizeof(Spill));

	spill->references = 1;
	spill->length = length;
	if (memory_used + length <= work_mem * INT64CONST(1024))
	{
		spill->data = memcpy(MemoryContextAlloc(TopTransactionContext, length), data, length);
		memory_used += length;
		return spill;
	}
	if (file == NO_FILE)
		open_file();
	if (FileWrite(file, unconstify(char *, data), length, file_end, WAIT_EVENT_BUFFILE_WRITE) !=
		length)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(file)));
	spill->offset = file_end;
	file_end += length;
	spills_in_file++;
	return spill;
}

void
spill_read(const Spill *spill, char *data, int offset, int length)
{
	Assert(offset + length <= spill->length);
	if (spill->data != NULL)
		memcpy(data, spill->data + offset, length);
	else if (FileRead(file, data, length, spill->offset + offset, WAIT_EVENT_BUFFILE_READ) !=
			 length)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", FilePathName(file)));
}

void
spill_retain(Spill *spill)
{
	spill->references++;
}

/* Drop a reference.  This takes NULL too, and cannot fail, so an abort may call it. */
void
spill_release(Spill *spill)
{
	if (spill == NULL)
		return;
	Assert(spill->references > 0);
	spill->references--;
	if (spill->references > 0)
		return;
	if (spill->data != NULL)
	{
		memory_used -= spill->length;
		pfree(spill->data);
	}
	else if (--spills_in_file == 0)
		file_end = 0;
	else if (spill->offset + spill->length == file_end)
		file_end = spill->offset;
	pfree(spill);
}

/* Call before commit, when no savepoint is left.  After an abort the server closes the file. */
void
spill_close(void)
{
	if (file != NO_FILE)
		FileClose(file);
	file = NO_FILE;
}

/* Call at the end of the transaction. */
void
spill_forget(void)
{
	memory_used = 0;
	file = NO_FILE;
	file_end = 0;
	spills_in_file = 0;
}
