/*
 * Which values are too long for a B-tree.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/step/sizes.h"
#include "util/compat.h"
#include "util/names.h"

/* Text up to this long always fits in a B-tree entry, beside a few other columns. */
#define SHORT_TEXT 128

/* An index in an order leaves out the rows that have a longer text. */
#define MAX_INDEXED_BYTES 500

ValueSize
value_size(Oid type, int32 typmod)
{
	type = getBaseTypeAndTypmod(type, &typmod);
	if (get_typlen(type) > 0 || type == NUMERICOID ||
		((type == VARCHAROID || type == BPCHAROID) && typmod >= 0 && typmod <= SHORT_TEXT))
		return VALUE_SHORT;
	return type == TEXTOID || type == VARCHAROID ? VALUE_LONG_TEXT : VALUE_LONG;
}

/* As value_size().  A sort by an operator of its own is VALUE_LONG: no default index has it. */
ValueSize
sort_key_size(const SortKey *key)
{
	TypeCacheEntry *type =
		lookup_type_cache(exprType(key->value), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	if (key->clause->sortop != type->lt_opr && key->clause->sortop != type->gt_opr)
		return VALUE_LONG;
	return value_size(exprType(key->value), exprTypmod(key->value));
}

/* The condition that one of some text columns is too long to be indexed; NULL if there are none. */
char *
sql_too_long(List *names)
{
	List *tests = NIL;

	foreach_ptr(char, name, names)
		tests = lappend(tests, psprintf("pg_catalog.octet_length(%s) OPERATOR(pg_catalog.>) %d",
										name, MAX_INDEXED_BYTES));
	return tests != NIL ? psprintf("(%s)", strings_join(tests, " OR ")) : NULL;
}
