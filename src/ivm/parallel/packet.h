/*
 * Packets: rows packed into one message between processes.
 */
#ifndef DLT_PACKET_H
#define DLT_PACKET_H

#include "lib/stringinfo.h"

#include "util/query.h"

/* A packet is sent once it has this many bytes. */
#define PACKET_BYTES (16 * 1024)

typedef struct PacketReader
{
	TupleTableSlot *slot;
	MemoryContext row_context;
	RowSink sink;
} PacketReader;

extern void packet_add(StringInfo packet, TupleTableSlot *row);
extern PacketReader packet_reader(TupleDesc desc, RowSink sink);
extern void packet_read(const PacketReader *reader, char *data, Size length);

#endif
