# Choosing a PostgreSQL installation, and fetching one if there is none.

oldest_supported=15

# Set $pg_config and $pg_major from PG_CONFIG or PG_VERSION, else from what is at hand.  When the
# server is to come from conda-forge, $pg_config is left empty for use_conda_server.
choose_postgres() {
	if [[ -n ${PG_CONFIG-} ]]; then
		pg_config=$(command -v "$PG_CONFIG") || die "could not find $PG_CONFIG"
		is_usable "$pg_config" || die "cannot use $pg_config" \
			"It must belong to PostgreSQL $oldest_supported or later, with the server and its headers."
	elif [[ -n ${PG_VERSION-} ]]; then
		[[ $PG_VERSION =~ ^[0-9]+$ && $PG_VERSION -ge $oldest_supported ]] ||
			die "PG_VERSION must be a major version, $oldest_supported or later"
		use_version "$PG_VERSION"
	elif ! find_installed '*' "$(command -v pg_config)"; then
		find_shipped_version
		use_version "$((shipped > oldest_supported ? shipped : oldest_supported))"
	fi

	if [[ -n $pg_config ]]; then
		pg_config=$("$pg_config" --bindir)/pg_config
		pg_major=$(major_version "$pg_config")
	fi
}

major_version() {
	"$1" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
}

is_usable() {
	[[ -x $1 && -x $("$1" --bindir 2>/dev/null)/initdb ]] &&
		[[ -f $("$1" --includedir-server)/postgres.h && -f $("$1" --pgxs) ]] &&
		(($(major_version "$1") >= oldest_supported))
}

# Set $pg_config to the first usable one of the further arguments, or of Debian's installations
# whose version matches the pattern $1.
find_installed() {
	for pg_config in "${@:2}" {,"$unpacked"}/usr/lib/postgresql/$1/bin/pg_config; do
		is_usable "$pg_config" && return 0
	done
	pg_config=
	return 1
}

# Set $shipped to the major version in this release of Debian or Ubuntu, or to 0 elsewhere.
find_shipped_version() {
	shipped=0
	have apt-get || return 0
	prepare_apt
	if [[ $(apt-cache "${apt_options[@]}" depends postgresql) =~ Depends:\ postgresql-([0-9]+) ]]; then
		shipped=${BASH_REMATCH[1]}
	fi
}

use_version() {
	pg_major=$1
	find_installed "$pg_major" && return 0
	[[ ! -d $build_root/$pg_major/conda ]] && apt_offers "postgresql-$pg_major" || return 0

	need_packages "postgresql-$pg_major" "postgresql-server-dev-$pg_major"
	find_installed "$pg_major" || die "PostgreSQL $pg_major was installed, but does not run"
}

# Set $pg_config to a conda-forge server in the folder $1, installing it if need be.
use_conda_server() {
	pg_config=$1/bin/pg_config
	is_usable "$pg_config" && return 0

	have micromamba || die "PostgreSQL $pg_major is not installed, and apt does not offer it" \
		"With micromamba on PATH it is taken from conda-forge; to get micromamba, see" \
		"https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" \
		"Or install the server yourself and set PG_CONFIG."
	say "Installing from conda-forge into $1: postgresql $pg_major"
	rm -rf "$1"
	quietly micromamba create --yes --prefix "$1" --override-channels --channel conda-forge \
		"postgresql=$pg_major"
}

# A server built to use the system's time zones finds them by a fixed path, so unpacking is no help.
need_time_zones() {
	[[ $("$pg_config" --configure) =~ --with-system-tzdata=([^\']+) ]] || return 0
	[[ -e ${BASH_REMATCH[1]}/UTC ]] || die "the server needs time zones in ${BASH_REMATCH[1]}" \
		"Have the package tzdata installed."
}

# Make PostgreSQL::Test::Cluster loadable.  Some servers ship without it; Debian's serves them too.
need_tap_modules() {
	local own folder

	need_packages perl libipc-run-perl
	own=$(dirname "$("$pg_config" --pgxs)")/../test/perl
	[[ -d $own ]] && return 0

	folder=$(debian_tap_modules)
	if [[ -z $folder ]] && have apt-get; then
		find_shipped_version
		need_packages "postgresql-client-$shipped"
		folder=$(debian_tap_modules)
	fi
	[[ -n $folder ]] || die "could not find PostgreSQL's TAP modules" \
		"Use a server that was built with --enable-tap-tests, or run TESTS='sql specs'."
	prepend_path PERL5LIB "$folder"
}

debian_tap_modules() {
	local module
	for module in {,"$unpacked"}/usr/lib/postgresql/*/lib/pgxs/src/test/perl/PostgreSQL/Test; do
		echo "${module%/PostgreSQL/Test}"
	done | sort --version-sort | tail -n 1
}
