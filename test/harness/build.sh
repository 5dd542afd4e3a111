# Building the extension, and installing it beside a private copy of the server.
#
# Nothing is written to the checkout or to an installation that the harness did not make.  Each
# checkout has a build folder for each server version, which holds:
#
#   source/   a copy of the checkout, and the objects built in it
#   install/  a copy of the server with the extension installed (conda/ for conda-forge's)
#   bin       a link to that server's programs
#   clusters/ an empty cluster for each superuser's name, which tests copy instead of running initdb

source "$harness/packages.sh"
source "$harness/postgres.sh"
source "$harness/sanitize.sh"
source "$harness/server.sh"

libraries=(libc6-dev zlib1g-dev libcurl4-openssl-dev libexpat1-dev librdkafka-dev libpq-dev libyaml-dev)

checkout_id=$(basename "$checkout")-$(cksum <<<"$checkout" | cut -d ' ' -f 1)
build_root=$(realpath -m "${BUILD_DIR:-$cache/build/$checkout_id}")

# Leave a ready server first on PATH, and export DLT_ROOT and DLT_SHARED.
prepare_server() {
	open_build_folder
	need_time_zones
	compile
	install_privately
	[[ -z ${SANITIZE-} ]] || preload_sanitizer "$build/bin"

	prepend_path PATH "$(realpath "$build/bin")"
	if ! readable "$DLT_ROOT" || ! readable "$("$pg_config" --sharedir)"; then
		die "the user that runs the servers cannot read $build or the server's files" \
			"Set BUILD_DIR, and PG_CONFIG if you use it, to places that every user can read."
	fi
	find_shared
}

# Export DLT_CLUSTERS.  The TAP modules name the superuser after the user that runs them.
prepare_clusters() {
	local superuser

	export DLT_CLUSTERS=$build/clusters
	rm -rf "$DLT_CLUSTERS"
	mkdir "$DLT_CLUSTERS"
	give_away "$DLT_CLUSTERS"
	for superuser in postgres "$("${unprivileged[@]}" id --user --name)"; do
		[[ -d $DLT_CLUSTERS/$superuser ]] || create_cluster "$DLT_CLUSTERS/$superuser" "$superuser"
	done
}

# Export DLT_OLD_SERVER: a server of the major version $1, with the extension, to upgrade from.
prepare_old_server() {
	DLT_OLD_SERVER=$(
		PG_CONFIG='' PG_VERSION=$1 SANITIZE='' prepare_server >&2
		dirname "$(realpath "$build/bin")"
	)
	export DLT_OLD_SERVER
}

# The server runs protoc with an empty environment, so an unpacked one needs a script that tells it
# where its libraries are.
need_protoc() {
	local script=$cache/protoc/protoc

	need_packages protobuf-compiler libprotobuf-dev
	[[ -x $unpacked/usr/bin/protoc ]] || return 0
	mkdir -p "${script%/*}"
	printf '#!/bin/bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$LD_LIBRARY_PATH" "$unpacked/usr/bin/protoc" >"$script.$$"
	chmod 755 "$script.$$"
	mv "$script.$$" "$script"
	prepend_path PATH "${script%/*}"
}

# Install the compiler and the libraries.  One cache of objects serves all builds and checkouts.
need_compiler() {
	need_packages make gcc ccache "${libraries[@]}"
	need_protoc
	have ccache || return 0
	mkdir -p "$cache/compilers"
	[[ -e $cache/compilers/gcc ]] || ln -sf "$(command -v ccache)" "$cache/compilers/gcc"
	prepend_path PATH "$cache/compilers"
	export CCACHE_DIR=$cache/ccache CCACHE_MAXSIZE=2G CCACHE_NOHASHDIR=1
}

# Export DUCKDB, unless it is set or cannot be had.  conda-forge would take an old library to go with
# its newest header, so the two are installed apart.
need_duckdb() {
	[[ ! -v DUCKDB ]] || return 0
	need_conda duckdb 'libduckdb=1.5' && need_conda duckdb-header --no-deps libduckdb-devel || return 0
	export DUCKDB=$cache/conda/duckdb
	[[ -e $DUCKDB/include/duckdb.h ]] || cp "$cache/conda/duckdb-header/include/duckdb.h" "$DUCKDB/include"
}

# Choose the server, set and lock $build, and bring its copy of the checkout up to date.
open_build_folder() {
	need_compiler
	need_duckdb
	choose_postgres

	build=$build_root/$pg_major${SANITIZE:+-sanitize}
	[[ $build != *[[:space:]]* ]] || die "make cannot build in \"$build\"" \
		"Set BUILD_DIR to a path without spaces."
	mkdir -p "$build"
	exec 9>"$build/lock"
	flock --nonblock 9 || {
		say "Waiting for another run in $build (set BUILD_DIR to run beside it)"
		flock 9
	}

	[[ -n $pg_config ]] || use_conda_server "$build/conda"
	export DLT_ROOT=$build/source
	copy_checkout

	# The paths of conda-forge's headers then look the same in every build folder.
	export CCACHE_BASEDIR=$build
}

# Files are compared by content: by their times, an edit made during a build could be missed.
copy_checkout() {
	mkdir -p "$DLT_ROOT"
	touch "$build/files"
	(cd "$checkout" && find . -name '.?*' -prune -o -type f -print) |
		grep -Ev '\.(o|d|so|bc|deb|tar\.gz)$|^\./(dlt--|pgdlt$|dlt_parquet$|regression\.|(results|output_iso|tmp_check|log|shim)/)' |
		sort >"$build/files.new"

	comm -23 "$build/files" "$build/files.new" | (cd "$DLT_ROOT" && xargs -r -d '\n' rm -f)
	mv "$build/files.new" "$build/files"

	comm -23 <(checksums_in "$checkout") <(checksums_in "$DLT_ROOT") | cut -d ' ' -f 3- >"$build/changed"
	(cd "$checkout" && xargs -r -d '\n' -a "$build/changed" \
		cp --parents --remove-destination --no-preserve=mode --target-directory="$DLT_ROOT")
	(cd "$DLT_ROOT" && xargs -r -d '\n' -a "$build/changed" chmod 755)
}

# The sum, size and name of those of the checkout's files that the folder $1 has.
checksums_in() {
	(cd "$1" && xargs -d '\n' -a "$build/files" cksum 2>/dev/null) | sort
}

make_extension() {
	make --silent --directory="$DLT_ROOT" PG_CONFIG="$pg_config" \
		COPT="${SANITIZE:+$sanitizer_flags }${COPT-}" "$@"
}

compile() {
	local settings

	say "Building for $("$pg_config" --version) in $build"
	settings=$("$pg_config" && echo "${COPT-} $sanitizer_flags" && cat "$DLT_ROOT/Makefile")
	if [[ ! -f $build/settings || $settings != "$(<"$build/settings")" ]]; then
		make_extension clean
		echo "$settings" >"$build/settings"
	fi
	# Always link, since make does not notice that a source file has gone.
	rm -f "$DLT_ROOT/dlt.so" "$DLT_ROOT/pgdlt" "$DLT_ROOT/dlt_parquet"
	make_extension --jobs="$(job_count)" --keep-going all >&2 || die "could not build the extension"
}

job_count() {
	local cores
	cores=$(nproc)
	echo "${JOBS:-$((cores < 4 ? cores : 4))}"
}

install_privately() {
	local stage=$build/install bindir

	bindir=$("$pg_config" --bindir)
	if [[ $pg_config == "$build"/conda/* ]]; then
		make_extension install
		ln -sfn "$bindir" "$build/bin"
		return
	fi

	copy_server "$stage"
	make_extension install DESTDIR="$stage"
	ln -sfn "$stage$bindir" "$build/bin"
}

# Make the folder $1 a root that has the server, without dlt.  A server finds its files relative to
# its programs, so those are copied and the rest linked.
copy_server() {
	local stage=$1 bindir option folder

	bindir=$("$pg_config" --bindir)
	rm -rf "$stage"
	for option in --pkglibdir --sharedir; do
		folder=$("$pg_config" "$option")
		mkdir -p "$stage$folder"
		cp --recursive --symbolic-link --no-preserve=mode "$folder/." "$stage$folder"
	done
	mkdir -p "$stage$bindir"
	cp --recursive --dereference --remove-destination "$bindir/." "$stage$bindir"
	find "$stage" \( -name 'dlt.*' -o -name 'dlt--*' -o -name pgdlt -o -name dlt_parquet \) -delete

	[[ $("$stage$bindir/pg_config" --sharedir) == "$stage"/* ]] ||
		die "the server of $pg_config does not work from a copy" \
			"Use PG_VERSION=$pg_major for a private one, or \"make install installcheck\" for this one."
}

readable() {
	[[ -z $("${unprivileged[@]}" env --chdir=/ find "$1" ! -readable -print -quit 2>&1) ]]
}

# Export DLT_SHARED.  The folder may be absent; tests that use it then skip.
find_shared() {
	DLT_SHARED=$(realpath -m "${DLT_SHARED:-$checkout/../shared}")
	if [[ -d $DLT_SHARED ]] && ! readable "$DLT_SHARED"; then
		rm -rf "$build/shared"
		cp --recursive --dereference --no-preserve=mode "$DLT_SHARED" "$build/shared"
		DLT_SHARED=$build/shared
	fi
	export DLT_SHARED
}
