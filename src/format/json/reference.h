/*
 * Finding what the "$ref" of a JSON Schema refers to.
 */
#ifndef DLT_FORMAT_JSON_REFERENCE_H
#define DLT_FORMAT_JSON_REFERENCE_H

#include "format/document/schemas.h"

/* A schema that references can be relative to: a registered one, or a part that has its own id. */
typedef struct Resource
{
	const char *name; /* that the registry's list of references gives it, or NULL */
	const char *id;	  /* or NULL */
	Field json;
} Resource;

typedef struct Resolver
{
	List *resources; /* the registered schema itself, and then those that it refers to */
	int64 work;		 /* about how many bytes have been looked at; its user adds to this too */
} Resolver;

extern const char *resolver_init(Resolver *self, const RegisteredSchema *schema);
extern bool resolver_find(Resolver *self, const char *reference, const Resource **base,
						  Field *target);

#endif
