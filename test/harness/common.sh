# What every script of the harness shares: strict mode, folders, messages, and who runs servers.
# shellcheck disable=SC2034 # not every script uses every variable

set -euo pipefail
shopt -s nullglob inherit_errexit
umask 022

harness=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(cd "$harness/../.." && pwd)

# Root's cache is outside its home because the user that runs the servers has to read it.
if ((EUID == 0)); then
	cache=${DLT_CACHE:-/var/cache/dlt}
else
	cache=${DLT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dlt}
fi
cache=$(realpath -m "$cache")

# The options of the make that called us are not for the ones that we call.
unset MAKEFLAGS MFLAGS MAKELEVEL

# No client may be led to any server but ours.
unset PGHOST PGHOSTADDR PGPORT PGDATABASE PGUSER PGSERVICE PGOPTIONS PGDATA PGTZ PGDATESTYLE \
	PGCLIENTENCODING PGSSLMODE PGTARGETSESSIONATTRS
unset LANGUAGE "${!LC_@}"
export LANG=C.UTF-8

# The prefix for commands that run or use a server: PostgreSQL refuses to run as root.
unprivileged=()
if ((EUID == 0)); then
	unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

say() {
	printf '%s\n' "$*" >&2
}

# Print an error, then any further arguments as lines of advice, and exit.
die() {
	say "error: $1"
	shift
	(($# == 0)) || printf '       %s\n' "$@" >&2
	exit 2
}

have() {
	command -v "$1" >/dev/null
}

# Run a command, and show its output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || {
		say "$output"
		die "command failed: $*"
	}
}

# The version that a control file names.
version_in() {
	sed -n "s/^default_version = '\(.*\)'$/\1/p" "$1"
}

# The line that ends a run: passed, failed, skipped.
print_totals() {
	local line="$1 passed, $2 failed"
	(($3 == 0)) || line+=", $3 skipped"
	echo "$line"
}
