/*
 * Numbers as people write them.
 */
#ifndef DLT_FORMAT_VALUE_NUMBER_H
#define DLT_FORMAT_VALUE_NUMBER_H

#include "format/value/options.h"
#include "format/value/wire.h"

/* The most that number_read() adds to the length of a number, with the zero byte. */
#define NUMBER_EXTRA_BYTES 1

#define DECIMAL_MARKS (DECIMAL_POINT | DECIMAL_COMMA)

/* What the spelling of a number tells, beyond its value. */
typedef struct WrittenNumber
{
	int shown;		/* the decimal mark that it needs; none for 12, and both for 1.234 */
	Slice currency; /* its data is NULL if there is none */
	bool is_amount; /* it has a currency, brackets, or a minus that stands apart or last */

	bool is_code;	  /* 007, +34600123456, 12E3 */
	bool may_be_text; /* 101,102,103 or 600 123 456 or (12) or 1990- */
	bool is_quantity; /* 2.5 or 1,000,000 or $12, which can be nothing else */

	/* A spreadsheet cuts 8412345678901 to 8.41235E+12.  Java writes no plus, and is exact. */
	bool is_cut;
	bool has_plus_in_exponent;
} WrittenNumber;

extern bool number_parse(const char *text, int length, Convention convention, char *plain,
						 WrittenNumber *number);
extern bool number_read(const char *text, int length, Convention convention, char *plain);
extern bool number_to_int64(const char *text, int length, int64 *result);

#endif
