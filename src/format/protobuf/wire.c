/*
 * Protobuf's wire format.
 */
#include "postgres.h"

#include "format/protobuf/wire.h"

/* Go past the end of the group of this number, whose start has been taken. */
bool
wire_skip_group(WireInput *input, int number)
{
	WireField field;
	int depth = 1;

	while (wire_next(input, &field))
	{
		if (field.type == WIRE_START_GROUP)
			depth++;
		else if (field.type == WIRE_END_GROUP && --depth == 0)
			return field.number == number || wire_refuse(input, "a group ends out of place");
	}
	return input->fault == NULL && wire_refuse(input, WIRE_CUT_SHORT);
}

static void
put_varint(StringInfo out, uint64 bits)
{
	for (; bits >= 0x80; bits >>= 7)
		appendStringInfoChar(out, (char) (bits | 0x80));
	appendStringInfoChar(out, (char) bits);
}

void
wire_put_delimited(StringInfo out, int number, Slice bytes)
{
	put_varint(out, ((uint64) number << WIRE_TYPE_BITS) | WIRE_DELIMITED);
	put_varint(out, bytes.length);
	appendBinaryStringInfo(out, bytes.data, bytes.length);
}
