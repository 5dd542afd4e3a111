# Throw-away servers.  They live in a scratch folder and listen only on a socket inside it.

# What pg_regress and isolation tests want of their server.
# shellcheck disable=SC2034 # the demo and the benchmarks have their own
test_settings=("fsync = off" "max_prepared_transactions = 10")

# Make $scratch and enter it.  At exit, every server under it is stopped and it is removed.
enter_scratch() {
	scratch=$(mktemp -d --tmpdir dlt.XXXXXX)
	trap leave_scratch EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
	((EUID != 0)) || chown nobody: "$scratch"
	cd "$scratch"
	export HOME=$scratch TMPDIR=$scratch
}

leave_scratch() {
	local job

	trap '' INT TERM HUP
	for job in $(jobs -pr); do
		kill "$job" 2>/dev/null || true
	done
	wait
	stop_servers
	cd /
	rm -rf "$scratch"
}

stop_servers() {
	find "$scratch" -name postmaster.pid -printf '%h\n' | while read -r data; do
		"${unprivileged[@]}" pg_ctl stop --silent --mode=immediate --pgdata="$data" 2>/dev/null || true
	done
}

# Start a server with the given lines of postgresql.conf, and point clients at it.
start_server() {
	export PGHOST=$scratch PGPORT=5432 PGUSER=postgres PGDATABASE=postgres

	quietly "${unprivileged[@]}" initdb --pgdata="$scratch/data" --username="$PGUSER" \
		--auth=trust --encoding=UTF8 --no-locale --no-sync
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" "port = $PGPORT" \
		"$@" >>"$scratch/data/postgresql.conf"

	# Descriptor 9 is the build folder's lock, which a server must not keep.
	"${unprivileged[@]}" pg_ctl start --silent --pgdata="$scratch/data" \
		--log="$scratch/server.log" 9>&- || {
		cat "$scratch/server.log" >&2
		die "could not start the server"
	}
}
