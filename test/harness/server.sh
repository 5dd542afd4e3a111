# Throw-away servers.  They live in a scratch folder and listen only on a socket inside it.

# What pg_regress and isolation tests want of their server.  Each refresh that fails takes a worker for
# a moment, and some tests fail many in a row.
# shellcheck disable=SC2034 # the demo and the benchmarks have their own
test_settings=("fsync = off" "max_prepared_transactions = 10" "max_worker_processes = 40")

# Let the user that runs the servers change what is in a folder, but not what its links lead to.
give_away() {
	((EUID != 0)) || chown --recursive --no-dereference nobody: "$1"
}

# Make $scratch and enter it.  At exit, every server under it is stopped and it is removed.
enter_scratch() {
	scratch=$(mktemp -d --tmpdir dlt.XXXXXX)
	trap leave_scratch EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
	give_away "$scratch"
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

# create_cluster FOLDER SUPERUSER.  Dlt::Node gives initdb the same options.
create_cluster() {
	quietly "${unprivileged[@]}" env --chdir=/ initdb --pgdata="$1" --username="$2" \
		--auth=trust --encoding=UTF8 --no-locale --no-sync
}

# Start a server with the given lines of postgresql.conf, and point clients at it.
start_server() {
	export PGHOST=$scratch PGPORT=5432 PGUSER=postgres PGDATABASE=postgres

	if [[ -n ${DLT_CLUSTERS-} ]]; then
		"${unprivileged[@]}" cp --archive "$DLT_CLUSTERS/$PGUSER" "$scratch/data"
	else
		create_cluster "$scratch/data" "$PGUSER"
	fi
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" "port = $PGPORT" \
		"$@" >>"$scratch/data/postgresql.conf"

	# Descriptor 9 is the build folder's lock, which a server must not keep.
	"${unprivileged[@]}" pg_ctl start --silent --pgdata="$scratch/data" \
		--log="$scratch/server.log" 9>&- || {
		cat "$scratch/server.log" >&2
		die "could not start the server"
	}
}
