/*
 * The schema of a Parquet file: a tree of groups, with a column of values at each leaf.
 */
#ifndef DLT_FORMAT_PARQUET_SCHEMA_H
#define DLT_FORMAT_PARQUET_SCHEMA_H

#include "format/parquet/metadata.h"
#include "format/parquet/thrift.h"

/* What a field's values mean.  The members after the kind are for the kinds that have them. */
typedef struct Annotation
{
	int64 per_second;
	AnnotationKind kind;
	int precision;
	int scale;
	int bits;
	bool is_signed;
	bool is_utc;
} Annotation;

typedef struct ParquetNode
{
	char *name; /* in the database's encoding */
	Annotation annotation;
	Repetition repetition;

	/* Of a group.  A node without children is a leaf. */
	int child_count;
	struct ParquetNode *children;

	/* Of a leaf. */
	PhysicalType physical;
	int type_length;

	/* The leaves at and below it, which are numbered in order as a row group's chunks are. */
	int first_leaf;
	int leaf_count;

	bool repeats;			 /* it or a group above it is repeated */
	const char *unsupported; /* a phrase for something in it that we cannot read, or NULL */
} ParquetNode;

static inline bool
node_is_leaf(const ParquetNode *node)
{
	return node->child_count == 0;
}

extern ParquetNode *parquet_schema_read(ThriftReader *reader, ThriftField field);
extern const ParquetNode *node_list_element(const ParquetNode *list);
extern bool node_is_map(const ParquetNode *node);
extern Oid node_column_type(const ParquetNode *node, int32 *typmod);

#endif
