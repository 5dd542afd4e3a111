# What the trials of packages and of updates share.  They build the same sources several times, in
# a scratch folder, and install them beside a copy of the server there.

source "$harness/build.sh"

# Enter a scratch folder, and set $server to the root of the copy, whose programs lead PATH.
begin_trials() {
	need_packages git
	need_compiler
	need_duckdb
	choose_postgres
	[[ -n $pg_config ]] || die "these trials need a server that works from a copy, as Debian's does"
	need_time_zones
	enter_scratch

	server=$scratch/server
	prepend_path PATH "$server$("$pg_config" --bindir)"
	passed=0 failed=0

	unset SANITIZE
	export PG_CONFIG=$pg_config DLT_CACHE=$cache
}

# trial NAME COMMAND...: run a command, which any error ends, and show its output if it fails.
trial() {
	local name=$1 started=$SECONDS status verdict=passed
	shift

	set +e
	(
		set -e
		"$@"
	) >"$scratch/trial.log" 2>&1
	status=$?
	set -e
	stop_servers
	if ((status == 0)); then
		passed=$((passed + 1))
	else
		failed=$((failed + 1)) verdict=FAILED
		tail -n 200 "$scratch/trial.log"
	fi
	printf '%-8s %-40s %4d s\n' "$verdict" "$name" $((SECONDS - started))
}

end_trials() {
	print_totals "$passed" "$failed" 0
	((failed == 0))
}

# Make the folder $1 a repository with one commit: the checkout as it is now, committed or not.
snapshot_checkout() {
	mkdir "$1"
	tar --create --directory="$checkout" --exclude=./.git . | tar --extract --no-same-owner --directory="$1"
	git -C "$1" init --quiet
	git -C "$1" add --all
	git -C "$1" -c user.name=dlt -c user.email=dlt@localhost commit --quiet --message=Snapshot
	git -C "$1" clean --quiet --force -dx
}

# Build in the folder $1, and install under the root $2.  Further arguments are for make.  Without
# them the compiler's commands are those of "make test", whose objects are then taken from the cache.
build_into() {
	make --silent --directory="$1" --jobs="$(job_count)" "${@:3}"
	make --silent --directory="$1" install DESTDIR="$2" "${@:3}"
}
