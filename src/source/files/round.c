/*
 * One round of pairing files with entries: a merge join on a key.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "source/files/round.h"

/* Take those that have a part in the round out of a pile, into one that is sorted by their keys. */
static Pile *
take_players(Matching *self, const Round *round, Pile **pile)
{
	Pile *all = *pile;
	Pile *players = pile_create();
	FilePair pair;

	*pile = pile_create();
	MemoryContextSwitchTo(self->file_context);
	while (pile_next(all, &pair, NULL))
	{
		int64 key;

		if (pair.loaded ? round->entry_key(self, pair, &key) :
						  round->file_key(self, pair.listed, &key))
			pile_put(players, key, pair);
		else
			pile_append(*pile, pair);
		MemoryContextReset(self->file_context);
	}
	MemoryContextSwitchTo(self->context);
	pile_free(all);
	return players;
}

/* Among equal keys each file is offered the entries in turn.  What is not paired is put back. */
static void
join_players(Matching *self, const Round *round, Pile *files, Pile *entries, Pile *unclaimed)
{
	FilePair file;
	FilePair entry;
	int64 file_key;
	int64 entry_key;
	bool has_file = pile_next(files, &file, &file_key);
	bool has_entry = pile_next(entries, &entry, &entry_key);

	MemoryContextSwitchTo(self->file_context);
	while (has_file || has_entry)
	{
		if (has_file && has_entry && file_key == entry_key &&
			!file_streams_differ(self->streams, file.listed, entry.loaded) &&
			round->claim(self, file.listed, entry))
		{
			has_file = pile_next(files, &file, &file_key);
			has_entry = pile_next(entries, &entry, &entry_key);
		}
		else if (has_file && (!has_entry || file_key < entry_key))
		{
			pile_append(self->files, file);
			has_file = pile_next(files, &file, &file_key);
		}
		else
		{
			pile_append(unclaimed, entry);
			has_entry = pile_next(entries, &entry, &entry_key);
		}
		MemoryContextReset(self->file_context);
	}
	MemoryContextSwitchTo(self->context);
}

/* Pair the unknown files with the entries of a pile. */
void
round_play(Matching *self, Pile **pile, Round round)
{
	Pile *entries;

	if (pile_is_empty(self->files) || pile_is_empty(*pile))
		return;
	entries = take_players(self, &round, pile);
	if (!pile_is_empty(entries))
	{
		Pile *files = take_players(self, &round, &self->files);

		join_players(self, &round, files, entries, *pile);
		pile_free(files);
	}
	pile_free(entries);
}
