/*
 * Hashing and comparing rows.
 *
 * A hash only finds candidates; it is never a row's identity.  Indexes store these hashes, by
 * way of the SQL functions at the end, so the algorithm is part of the stored format.  Values
 * may be detoasted here: call in a short-lived memory context.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "util/compat.h"
#include "util/row.h"

#define ROUGH_BYTES ((size_t) 24)

PG_FUNCTION_INFO_V1(dlt_image_hash);
PG_FUNCTION_INFO_V1(dlt_value_hash);

/* Is this a fixed-size integer type, whose equal values always have the same bytes? */
static bool
is_plain_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == DATEOID ||
		   type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == MONEYOID;
}

RowKey *
row_key_create(TupleDesc desc, List *columns, RowMatch match)
{
	RowKey *key = palloc(sizeof(RowKey));

	key->desc = desc;
	key->match = match;
	key->count = list_length(columns);
	key->columns = palloc(sizeof(int) * key->count);
	key->types = palloc0(sizeof(TypeCacheEntry *) * key->count);
	for (int i = 0; i < key->count; i++)
	{
		Oid type;

		key->columns[i] = list_nth_int(columns, i);
		if (match == MATCH_IMAGE)
			continue;
		type = getBaseType(TupleDescAttr(desc, key->columns[i])->atttypid);
		if (!is_plain_integer(type) &&
			OidIsValid(lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr))
			key->types[i] = lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO |
														TYPECACHE_HASH_EXTENDED_PROC_FINFO);
	}
	return key;
}

/* The list 0, 1, ... count - 1. */
List *
row_first_columns(int count)
{
	List *columns = NIL;

	for (int i = 0; i < count; i++)
		columns = lappend_int(columns, i);
	return columns;
}

/* Can MATCH_VALUE use this type?  It needs equality, and a hash unless it is an integer. */
bool
type_can_match_by_value(Oid type)
{
	TypeCacheEntry *entry =
		lookup_type_cache(getBaseType(type), TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);

	return OidIsValid(entry->eq_opr) &&
		   (OidIsValid(entry->hash_extended_proc) || is_plain_integer(entry->type_id));
}

/* Mask off the bits above a narrow value, which depend on who made the Datum. */
static inline uint64
significant_bits(Datum value, int length)
{
	return length >= 8 ? (uint64) value : (uint64) value & ((UINT64CONST(1) << (length * 8)) - 1);
}

static inline const char *
image_bytes(Datum value, int length, size_t *size)
{
	if (length == -1)
	{
		struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

		*size = VARSIZE_ANY_EXHDR(plain);
		return VARDATA_ANY(plain);
	}
	*size = length > 0 ? (size_t) length : strlen(DatumGetCString(value));
	return DatumGetPointer(value);
}

static bool
datum_same_image(Datum a, Datum b, Form_pg_attribute column)
{
	const char *a_bytes;
	const char *b_bytes;
	size_t a_size;
	size_t b_size;

	if (column->attbyval)
		return significant_bits(a, column->attlen) == significant_bits(b, column->attlen);
	a_bytes = image_bytes(a, column->attlen, &a_size);
	b_bytes = image_bytes(b, column->attlen, &b_size);
	return a_size == b_size && memcmp(a_bytes, b_bytes, a_size) == 0;
}

static inline uint64
column_hash(const RowKey *key, int i, Datum value)
{
	Form_pg_attribute column = TupleDescAttr(key->desc, key->columns[i]);
	const char *bytes;
	size_t size;

	if (key->types[i] != NULL && OidIsValid(key->types[i]->hash_extended_proc))
		return DatumGetUInt64(FunctionCall2Coll(&key->types[i]->hash_extended_proc_finfo,
												column->attcollation, value, Int64GetDatum(0)));
	if (column->attbyval)
		return significant_bits(value, column->attlen);
	bytes = image_bytes(value, column->attlen, &size);
	return hash_bytes_extended((const unsigned char *) bytes, (int) size, 0);
}

/*
 * Hash a row's key.  Indexes store the result, so it must never change.
 *
 * The hash of a lone integer is that integer, and a leading one sets the upper half.  So rows that
 * are near by key stay near in an index, and in work that is sorted by hash.
 */
uint64
row_key_hash(const RowKey *key, const Datum *values, const bool *nulls)
{
	const uint64 multiplier = UINT64CONST(0x9E3779B97F4A7C15);
	uint64 first = 0;
	uint64 rest = 0;

	for (int i = 0; i < Min(key->count, MAX_HASHED_COLUMNS); i++)
	{
		int column = key->columns[i];
		uint64 hash = nulls[column] ? multiplier : column_hash(key, i, values[column]);

		if (i == 0)
			first = hash;
		else
			rest = ((rest >> 29) ^ rest ^ hash) * multiplier + 1;
	}
	if (key->count <= 1)
		return first;
	return ((first << 32) | (first >> 32)) ^ (rest >> 32);
}

static inline uint64
rough_mix(uint64 hash, uint64 bits)
{
	return (hash ^ (hash >> 32) ^ bits) * UINT64CONST(0x9E3779B97F4A7C15);
}

static inline uint64
word_at(const char *bytes, size_t size)
{
	uint64 word = 0;

	memcpy(&word, bytes, size);
	return word;
}

/* Mix the two ends of a value.  Its reads may overlap, so that no loop goes byte by byte. */
static inline uint64
rough_bits(const char *bytes, size_t size)
{
	uint64 bits = size;

	if (size < sizeof(uint32))
		return size == 0 ? 0 : (word_at(bytes + (size / 2), 1) << 8) | word_at(bytes + size - 1, 1);
	if (size <= sizeof(uint64))
		return (word_at(bytes, sizeof(uint32)) << 32) |
			   word_at(bytes + size - sizeof(uint32), sizeof(uint32));
	for (size_t at = 0; at < Min(size / 2, ROUGH_BYTES); at += sizeof(uint64))
		bits = rough_mix(rough_mix(bits, word_at(bytes + at, sizeof(uint64))),
						 word_at(bytes + size - at - sizeof(uint64), sizeof(uint64)));
	return bits;
}

/*
 * A quick hash of some adjacent columns, for estimates.  It reads values as they are stored, and
 * only the ends of long ones, so it is no part of the stored format.
 */
uint32
row_rough_hash(TupleTableSlot *row, int first, int end)
{
	uint64 hash = 0;

	slot_getsomeattrs(row, end);
	for (int i = first; i < end; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, i);
		uint64 bits = row->tts_isnull[i] ? 1 : row->tts_values[i];

		if (!row->tts_isnull[i] && !column->attbyval)
		{
			const char *bytes = DatumGetPointer(row->tts_values[i]);

			bits = rough_bits(bytes,
							  column->attlen == -1 ? VARSIZE_ANY(bytes) : Max(column->attlen, 0));
		}
		hash = rough_mix(hash, bits);
	}
	return murmurhash32((uint32) (hash >> 32));
}

/* Do two rows agree on the key?  Both have its columns at the key's positions. */
bool
row_key_equal_values(const RowKey *key, const Datum *a, const bool *a_nulls, const Datum *b,
					 const bool *b_nulls)
{
	for (int i = 0; i < key->count; i++)
	{
		int index = key->columns[i];
		Form_pg_attribute column = TupleDescAttr(key->desc, index);

		if (a_nulls[index] != b_nulls[index])
			return false;
		if (a_nulls[index])
			continue;
		if (key->types[i] == NULL)
		{
			if (!datum_same_image(a[index], b[index], column))
				return false;
		}
		else if (!DatumGetBool(FunctionCall2Coll(&key->types[i]->eq_opr_finfo, column->attcollation,
												 a[index], b[index])))
			return false;
	}
	return true;
}

bool
row_key_equal(const RowKey *key, TupleTableSlot *a, TupleTableSlot *b)
{
	slot_getallattrs(a);
	slot_getallattrs(b);
	return row_key_equal_values(key, a->tts_values, a->tts_isnull, b->tts_values, b->tts_isnull);
}

/*
 * Make a virtual slot show the first columns of another row, without copying their values.  The
 * caller sets any further columns.
 */
void
row_store(TupleTableSlot *to, TupleTableSlot *from, int count)
{
	Assert(count <= to->tts_tupleDescriptor->natts);
	slot_getsomeattrs(from, count);
	ExecClearTuple(to);
	memcpy(to->tts_values, from->tts_values, sizeof(Datum) * count);
	memcpy(to->tts_isnull, from->tts_isnull, sizeof(bool) * count);
	ExecStoreVirtualTuple(to);
}

static Datum
hash_arguments(FunctionCallInfo fcinfo, RowMatch match)
{
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];

	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		Node *call = fcinfo->flinfo->fn_expr;

		if (call == NULL || !IsA(call, FuncExpr))
			elog(ERROR, "could not determine the types to hash");
		fcinfo->flinfo->fn_extra = row_key_create(ExecTypeFromExprList(((FuncExpr *) call)->args),
												  row_first_columns(PG_NARGS()), match);
		MemoryContextSwitchTo(previous);
	}
	for (int i = 0; i < PG_NARGS(); i++)
	{
		values[i] = fcinfo->args[i].value;
		nulls[i] = fcinfo->args[i].isnull;
	}
	PG_RETURN_INT64((int64) row_key_hash(fcinfo->flinfo->fn_extra, values, nulls));
}

Datum
dlt_image_hash(PG_FUNCTION_ARGS)
{
	return hash_arguments(fcinfo, MATCH_IMAGE);
}

Datum
dlt_value_hash(PG_FUNCTION_ARGS)
{
	return hash_arguments(fcinfo, MATCH_VALUE);
}
