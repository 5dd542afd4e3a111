/*
 * One round of pairing files with entries: a merge join on a key.
 */
#ifndef DLT_FILE_ROUND_H
#define DLT_FILE_ROUND_H

#include "source/files/matching.h"

/* A function for a key returns false if its argument has no part in the round.  The last
 * returns whether the two are a pair, and has then dealt with both. */
typedef struct Round
{
	bool (*entry_key)(Matching *self, FilePair entry, int64 *key);
	bool (*file_key)(Matching *self, const ListedFile *listed, int64 *key);
	bool (*claim)(Matching *self, const ListedFile *listed, FilePair entry);
} Round;

extern void round_play(Matching *self, Pile **pile, Round round);

#endif
