# SANITIZE=1: AddressSanitizer, UndefinedBehaviorSanitizer and our own assertions, on a stock server.

sanitizer_flags="-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined"
sanitizer_flags+=" -fno-sanitize-recover=all -DUSE_ASSERT_CHECKING"

# Replace "postgres" in the folder $1, which is ours, with a script that loads ASan's runtime
# first, as ASan requires.  Clients run without it, but for pgdlt, which is linked with it.
preload_sanitizer() {
	local bindir runtime

	bindir=$(realpath "$1")
	runtime=$(gcc -print-file-name=libasan.so)
	gcc -shared -fPIC -Wl,-z,initfirst -o "$build/asan_init.so" "$harness/asan_init.c"

	[[ $(head -c 2 "$bindir/postgres") == '#!' ]] || mv "$bindir/postgres" "$bindir/postgres.real"
	# The server frees nothing at exit, and measures its stack by the addresses of variables.  A larger
	# quarantine would have each of its short-lived processes fault in fresh pages for every block.
	cat >"$bindir/postgres" <<-SCRIPT
		#!/bin/sh
		export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1:quarantine_size_mb=32
		export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
		export LD_PRELOAD="$runtime $build/asan_init.so"
		exec "$bindir/postgres.real" "\$@"
	SCRIPT
	chmod 755 "$bindir/postgres"
}
