/*
 * The format CSV.
 */
#include "postgres.h"

#include "format/csv/reader.h"

extern const FormatRoutine csv_format;

const FormatRoutine csv_format = {
	.name = "csv",
	.extensions = {".csv", ".tsv"},
	.is_default = true,
	.hides_truncation = true,
	.open = csv_reader_open,
	.next = csv_reader_next,
	.implies_decimal_point = csv_implies_decimal_point,
};
