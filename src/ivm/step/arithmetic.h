/*
 * Quicker arithmetic on numerics, for the expressions that a refresh runs itself.
 */
#ifndef DLT_ARITHMETIC_H
#define DLT_ARITHMETIC_H

#include "nodes/nodes.h"

extern Node *arithmetic_speed_up(Node *planned);

#endif
