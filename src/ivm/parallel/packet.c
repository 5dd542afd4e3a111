/*
 * Packets: rows packed into one message between processes.
 *
 * A packet is a run of minimal tuples, each aligned.  Pointers to toasted values stay as they are,
 * since all processes read under one snapshot.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "ivm/parallel/packet.h"

/* Append a row to a packet.  Call in a short-lived memory context. */
void
packet_add(StringInfo packet, TupleTableSlot *row)
{
	static const char padding[MAXIMUM_ALIGNOF] = {0};
	MinimalTuple tuple = ExecFetchSlotMinimalTuple(row, NULL);

	appendBinaryStringInfoNT(packet, (char *) tuple, (int) tuple->t_len);
	appendBinaryStringInfoNT(packet, padding, (int) (MAXALIGN(tuple->t_len) - tuple->t_len));
}

/* Make a reader of packets, which lasts as long as the current memory context. */
PacketReader
packet_reader(TupleDesc desc, RowSink sink)
{
	return (PacketReader){
		MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple),
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES), sink};
}

/* Pass a packet's rows to the reader's sink. */
void
packet_read(const PacketReader *reader, char *data, Size length)
{
	Size offset = 0;

	while (offset < length)
	{
		MinimalTuple tuple = (MinimalTuple) (data + offset);

		offset += MAXALIGN(tuple->t_len);
		sink_put(reader->sink, reader->row_context,
				 ExecStoreMinimalTuple(tuple, reader->slot, false));
	}
	Assert(offset == length);
}
