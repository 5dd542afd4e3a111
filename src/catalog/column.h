/*
 * Describing the catalog's tables, so that one reader and one writer serve them all.
 */
#ifndef DLT_CATALOG_COLUMN_H
#define DLT_CATALOG_COLUMN_H

#include "access/tupdesc.h"

#define MAX_CATALOG_COLUMNS 48

/* A column's type in SQL, and that of its member in C. */
typedef enum ColumnType
{
	COLUMN_BOOL,
	COLUMN_CHAR,
	COLUMN_ENUM, /* "char"; an enum whose values are letters */
	COLUMN_INT32,
	COLUMN_INT64,
	COLUMN_FLOAT8,
	COLUMN_TIME, /* timestamptz */
	COLUMN_OID,
	COLUMN_NAMED_OID, /* dlt_internal.relation or dlt_internal.role; Oid */
	COLUMN_TEXT,	  /* char * */
	COLUMN_STRINGS,	  /* text[]; a List of char * */
	COLUMN_INTEGERS,  /* integer[]; a List of int */
	COLUMN_INT64S,	  /* bigint[]; int64 *, with an int for its length */
	COLUMN_JSONB,	  /* Datum, which points into the scan's current row */
	COLUMN_BYTEA,	  /* likewise */
	COLUMN_CUSTOM	  /* whatever its codec says */
} ColumnType;

/* Converts between a member and a type that is passed by reference. */
typedef struct ColumnCodec
{
	Oid type;
	size_t member_size;
	void (*load)(Datum value, void *member); /* not called for a null */
	Datum (*store)(const void *member);		 /* 0 for a null */
} ColumnCodec;

/* A null column is read as NULL, NIL or null_value, and those are written as null. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): initializers go by this order */
typedef struct CatalogColumn
{
	const char *name;
	ColumnType type;
	size_t offset; /* MEMBER gives these two */
	size_t size;
	bool is_nullable;
	int64 null_value;		  /* for COLUMN_INT32, COLUMN_INT64 and COLUMN_TIME */
	size_t length_offset;	  /* for COLUMN_INT64S */
	const ColumnCodec *codec; /* for COLUMN_CUSTOM */
} CatalogColumn;

/* NOLINTNEXTLINE(bugprone-sizeof-expression): a member may well be a pointer */
#define MEMBER(type, member) offsetof(type, member), sizeof(((type *) NULL)->member)
#define NULLABLE .is_nullable = true

typedef struct CatalogTable
{
	const char *name;
	const char *index; /* its primary key if it has one; scans use it unless they name another */
	size_t row_size;   /* ROWS_OF gives these three */
	const CatalogColumn *columns;
	int column_count;
	bool is_read_by_any_version; /* later versions only add columns at its end */
	TupleDesc checked_desc;		 /* the last that was found to match, or NULL */
} CatalogTable;

#define ROWS_OF(type, columns) sizeof(type), columns, lengthof(columns)

extern void column_check_all(CatalogTable *table, TupleDesc desc);
extern void column_load(const CatalogColumn *column, Datum value, bool is_null, void *row);
extern Datum column_store(const CatalogColumn *column, const void *row, bool *is_null);

extern int64 *int64s_from_array(Datum array, int *length);
extern Datum int64s_to_array(const int64 *numbers, int length);

#endif
