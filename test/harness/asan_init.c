/*
 * Start AddressSanitizer before any other library's constructor runs.
 *
 * Preloaded into a server that was built without it, ASan otherwise starts
 * inside the first call that it intercepts, and the server hangs.  Link this
 * with -z initfirst.
 */
extern void __asan_init(void);

__attribute__((constructor)) static void
start_asan(void)
{
	__asan_init();
}
