/*
 * One pass over the objects that queries rest on.  Only for the files of this folder.
 */
#ifndef DLT_SURVEY_H
#define DLT_SURVEY_H

#include "nodes/nodes.h"

#include "ivm/depend/fingerprint.h"

typedef enum ObjectKind
{
	KIND_RELATION,
	KIND_FUNCTION,
	KIND_TYPE,
	KIND_DOMAIN_CHECKS,
	KIND_COLLATION,
	KIND_CONFIG,
	KIND_DICTIONARY,
	KIND_COUNT
} ObjectKind;

/* One pass over the queries, for either part. */
typedef struct Survey
{
	Fingerprint *result;
	StringInfo outline; /* NULL in the pass for the details */
	List *schemas;		/* where the names in a string may be looked up */
	List *seen[KIND_COUNT];
	bool has_all_functions; /* dynamic SQL has already brought in every function */
	bool has_zoned_type;	/* the result rests on the rules of time zones if both of these hold */
	bool may_use_zone;
} Survey;

extern bool survey_wants_details(const Survey *survey);
extern void survey_note(Survey *survey, const char *fact);
extern bool survey_is_first_sight(Survey *survey, ObjectKind kind, Oid object);
extern List *survey_rows_from(Oid catalog, Oid index, Oid first);
extern List *survey_cached_rows(int cache, Datum key);

/* Each of these notes an object, and then all that it rests on. */
extern void survey_collation(Survey *survey, Oid collation);
extern void survey_dictionary(Survey *survey, Oid dictionary);
extern void survey_config(Survey *survey, Oid config);
extern void survey_all_text_search(Survey *survey);
extern void survey_family(Survey *survey, Oid family);
extern void survey_operator(Survey *survey, Oid opno);
extern bool survey_function(Oid function, void *arg);
extern void survey_type(Survey *survey, Oid type);
extern void survey_domain_checks(Survey *survey, Oid type);
extern bool survey_node(Node *node, Survey *survey);

extern bool type_has_time_zone(Oid type);
extern bool function_may_use_time_zone(Oid function);
extern void survey_time_zones(Survey *survey);

#endif
