/*
 * Choices that bear only on speed.
 *
 * Which way a refresh takes depends on the sizes of its tables and changes, so tests on small
 * tables would always take the same one.  With dlt.debug_choice_seed set, each choice is made at
 * random instead.  The rows must come out the same.
 */
#include "postgres.h"

#include <limits.h>

#include "common/pg_prng.h"
#include "utils/guc.h"

#include "ivm/step/choice.h"

static int seed = 0;
static pg_prng_state generator;

static void
assign_seed(int value, void *extra)
{
	pg_prng_seed(&generator, value);
}

void
choice_define_setting(void)
{
	DefineCustomIntVariable("dlt.debug_choice_seed",
							"If not 0, views choose at random among ways that give the same rows.",
							NULL, &seed, 0, 0, INT_MAX, PGC_SUSET,
							GUC_NOT_IN_SAMPLE | GUC_NO_SHOW_ALL, NULL, assign_seed, NULL);
}

/* Return the answer that the caller expects to be faster; or, in a test, either. */
bool
choice(bool best)
{
	/* Mostly the best answer is kept, so that long runs of usual choices are tried as well. */
	if (seed != 0 && pg_prng_uint64_range(&generator, 0, 3) == 0)
		return !best;
	return best;
}
