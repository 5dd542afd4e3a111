/*
 * The list of formats.
 *
 * Each format includes format.h, so they are declared here rather than by their own headers, and
 * the folders depend one way.
 */
#include "postgres.h"

#include "format/format.h"

/* clang-format off */
#define FOR_EACH_FORMAT(X) \
	X(csv_format) \
	X(json_format) \
	X(parquet_format) \
	X(avro_format) \
	X(protobuf_format) \
	X(raw_text_format) \
	X(raw_bytes_format)
/* clang-format on */

#define DECLARE(routine) extern const FormatRoutine routine;
#define ADDRESS(routine) &(routine),

FOR_EACH_FORMAT(DECLARE)

const FormatRoutine *const all_formats[] = {FOR_EACH_FORMAT(ADDRESS) NULL};
