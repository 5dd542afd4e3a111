/*
 * What the value of a leaf means: as a Datum of a column's type, or as JSON.
 */
#ifndef DLT_FORMAT_PARQUET_SCALAR_H
#define DLT_FORMAT_PARQUET_SCALAR_H

#include "catalog/pg_attribute.h"

#include "format/parquet/footer.h"

/* A value as it is stored.  Its leaf's physical type tells which members hold it. */
typedef struct Scalar
{
	const ParquetNode *leaf;
	int64 integer; /* also a boolean */
	double real;
	const char *bytes;
	int length;
} Scalar;

static inline bool
leaf_is_text(const ParquetNode *leaf)
{
	AnnotationKind kind = leaf->annotation.kind;

	return kind == ANNOTATED_STRING || kind == ANNOTATED_ENUM || kind == ANNOTATED_JSON;
}

extern bool leaf_is_binary(const ParquetNode *leaf);

extern bool scalar_to_datum(const Scalar *scalar, const ParquetFooter *footer,
							const FormData_pg_attribute *column, Datum *datum);
extern void scalar_to_json(const Scalar *scalar, const ParquetFooter *footer, StringInfo out);

#endif
