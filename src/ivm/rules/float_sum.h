/*
 * Exact sums of floats.
 */
#ifndef DLT_FLOAT_SUM_H
#define DLT_FLOAT_SUM_H

/* The values that the digits of a sum cannot show, and that are counted instead. */
typedef enum SpecialFloat
{
	SPECIAL_NAN,
	SPECIAL_INFINITY,
	SPECIAL_MINUS_INFINITY,
	SPECIAL_MINUS_ZERO,
	SPECIAL_KINDS
} SpecialFloat;

#define LIMB_BITS 32

/* Limb i counts units of 2 to the power of LIMB_BITS * (first + i). */
typedef struct FloatSum
{
	int64 special[SPECIAL_KINDS];
	int first;
	int count;
	int64 *limbs;
	int additions; /* since the carries were last passed on */
} FloatSum;

extern FloatSum *float_sum_create(MemoryContext context);
extern void float_sum_add(FloatSum *sum, double value, int64 weight);
extern void float_sum_add_square(FloatSum *sum, double value, int64 weight);
extern void float_sum_add_stored(FloatSum *sum, Datum stored, int64 weight);
extern void float_sum_subtract_square(FloatSum *sum, const FloatSum *other);
extern Datum float_sum_store(FloatSum *sum);
extern FloatSum *float_sum_load(Datum stored, bool *is_negative);

#endif
