/*
 * The conditions of a join, and the keys that they give for looking up each operand.
 */
#ifndef DLT_JOIN_GRAPH_H
#define DLT_JOIN_GRAPH_H

#include "ivm/step/step.h"

/* A condition "value operator given" by which a step's rows can be looked up. */
typedef struct ProbeKey
{
	Node *value; /* over the step's own columns */
	Node *given; /* over the columns of the join that looks it up */
	Oid opno;
	Oid collation;
	int strategy;
	bool is_hashable;
	Node *qual;		  /* the whole condition, over the join's columns */
	Bitmapset *needs; /* the operands that given reads */
	List *guards;	  /* over the step's own columns; a row that fails one is kept from the value */
} ProbeKey;

typedef struct JoinGraph
{
	Step *join;		   /* has the operands as inputs, and the conditions */
	Bitmapset **reads; /* for each condition, the operands that it reads */
	List **keys;	   /* for each operand, all of its ProbeKeys */
} JoinGraph;

typedef enum HopMode
{
	HOP_JOIN, /* go on with each partner */
	HOP_LEFT, /* the same, or with nulls if there is none */
	HOP_SEMI, /* go on if there is a partner */
	HOP_ANTI, /* if there is none */
	HOP_FLAG, /* always, and set a column to whether there is one */
	HOP_FEW	  /* if there are no more partners than a column says */
} HopMode;

/* Joining one more operand to the rows so far. */
typedef struct Hop
{
	HopMode mode;
	int operand;
	Bitmapset *joined; /* the operands that the rows so far are made of */
	List *keys;
	List *quals;		 /* which a partner must meet; the keys' are among them */
	int column;			 /* FLAG and FEW: one of the join's, counted from 0 */
	bool reads_old_rows; /* JOIN: partners are the operand's rows as they were before its delta */
} Hop;

extern JoinGraph *graph_create(List *operands, List *quals);
extern List *graph_keys(const JoinGraph *graph, const Bitmapset *joined, int operand);
extern List *graph_own_quals(const JoinGraph *graph, int operand);
extern Hop *graph_hop(const JoinGraph *graph, const Bitmapset *joined, int operand, HopMode mode);
extern Node *probe_key_qual(const ProbeKey *key, Node *value, Node *given);

#endif
