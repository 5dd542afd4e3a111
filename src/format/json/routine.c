/*
 * The format JSON.
 */
#include "postgres.h"

#include "format/json/message.h"
#include "format/json/reader.h"

extern const FormatRoutine json_format;

const FormatRoutine json_format = {
	.name = "json",
	.extensions = {"json", ".jsonl"}, /* with no dot, for .ndjson and the like */
	.recognize_text = json_recognize_text,
	.open = json_reader_open,
	.next = json_reader_next,
	.implies_decimal_point = json_implies_decimal_point,
	.message = &json_messages,
};
