/*
 * Numerics that fit in 64 bits.
 */
#ifndef DLT_DECIMAL_H
#define DLT_DECIMAL_H

/* The value units / 10^scale, which is shown with that many decimals. */
typedef struct Decimal
{
	int64 units;
	int scale;
} Decimal;

extern bool decimal_from_numeric(Datum numeric, Decimal *result);
extern Datum decimal_to_numeric(Decimal value);
extern bool decimal_add(Decimal *sum, Decimal value, int64 weight);
extern bool decimal_multiply(Decimal *value, Decimal factor);

#endif
