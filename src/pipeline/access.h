/*
 * This has moved to catalog/access.h.
 */
#include "catalog/access.h"
