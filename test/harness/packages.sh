# Installing Debian and Ubuntu packages.
#
# With root or sudo, apt installs them.  Without, or with ROOTLESS=1, they are unpacked under
# $unpacked, and the search paths of the shell, compiler, loader and Perl are pointed there.

unpacked=$cache/packages/root
apt_state=$cache/packages/apt
apt_lock=$cache/packages/lock

# Make sure of the named packages.  On other systems that is left to the user.
need_packages() {
	have dpkg-query && [[ -n $(missing_packages "$@") ]] || return 0
	prepare_apt
	install_missing "$@" 7>"$apt_lock"
	use_unpacked_packages
}

missing_packages() {
	local package
	for package; do
		package_present "$package" || echo "$package"
	done
}

# Runs take turns through descriptor 7, and the one before may have installed the same packages.
install_missing() {
	local missing

	flock 7
	mapfile -t missing < <(missing_packages "$@")
	((${#missing[@]} > 0)) || return 0
	if [[ $apt_mode == system ]]; then
		say "Installing with apt: ${missing[*]}"
		quietly "${apt_get[@]}" install --yes --no-install-recommends "${missing[@]}" 7>&-
	else
		say "Unpacking into $unpacked, without root: ${missing[*]}"
		unpack_packages "${missing[@]}"
	fi
}

package_present() {
	[[ -e $unpacked/.present/$1 ]] ||
		[[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>&1) == installed* ]]
}

# Decide how to run apt, and update its lists, once a run.
prepare_apt() {
	local become=()

	[[ -z ${apt_mode-} ]] || return 0
	apt_options=(-o DPkg::Lock::Timeout=300)
	if [[ -z ${ROOTLESS-} ]] && { ((EUID == 0)) || can_sudo; }; then
		apt_mode=system
		((EUID == 0)) || become=(sudo)
	else
		apt_mode=private
		mkdir -p "$apt_state/lists/partial" "$apt_state/archives/partial"
		apt_options+=(-o "Dir::State::Lists=$apt_state/lists" -o "Dir::Cache=$apt_state")
	fi
	apt_get=("${become[@]}" env DEBIAN_FRONTEND=noninteractive apt-get "${apt_options[@]}")

	say "Updating apt's package lists"
	mkdir -p "${apt_lock%/*}"
	flock "$apt_lock" "${apt_get[@]}" update -qq >/dev/null 2>&1 ||
		say "warning: could not update all of them; going on with those at hand"
}

can_sudo() {
	have sudo || return 1
	sudo --non-interactive true 2>/dev/null && return 0
	[[ -t 0 ]] || return 1
	say "Some packages are missing. Asking sudo; ROOTLESS=1 would do without it."
	sudo --validate
}

apt_offers() {
	have apt-get || return 1
	prepare_apt
	"${apt_get[@]}" install --simulate "$1" >/dev/null 2>&1
}

# Unpack the packages, and those of their dependencies that the system lacks.
unpack_packages() {
	local plan package wanted=() downloads script

	plan=$("${apt_get[@]}" install --simulate --no-install-recommends "$@") ||
		die "apt could not find a way to install: $*"
	# "Inst name (version)" is a new package; an upgrade has "[old version]" after the name.
	while read -r package; do
		# The server's headers depend on a whole compiler, only to make bitcode.
		[[ $* == *postgresql-server-dev* && $package =~ ^(clang|libclang|llvm)- ]] && continue
		package_present "$package" || wanted+=("$package")
	done < <(awk '$1 == "Inst" && $3 ~ /^\(/ { print $2 }' <<<"$plan")

	mkdir -p "$unpacked/.present"
	downloads=$(mktemp -d "$apt_state/downloads.XXXXXX")
	quietly env --chdir="$downloads" "${apt_get[@]}" download "${wanted[@]}"
	for package in "${wanted[@]}"; do
		dpkg-deb --extract "$downloads/${package}_"*.deb "$unpacked"
		# For dpkg-shlibdeps, which otherwise knows only what is installed.
		dpkg-deb --info "$downloads/${package}_"*.deb shlibs >>"$unpacked/.shlibs" 2>/dev/null || true
	done
	rm -r "$downloads"
	(cd "$unpacked/.present" && touch "${wanted[@]}")

	# This linker script names a file of its own package by absolute path.
	for script in "$unpacked"/usr/lib/*/libc.so; do
		sed -i -E "s# (/usr/lib/[^/ ]+/libc_nonshared\.a)# $unpacked\1#" "$script"
	done
}

use_unpacked_packages() {
	[[ -d $unpacked ]] || return 0
	local usr=$unpacked/usr

	prepend_path PATH "$usr/bin"
	prepend_path LD_LIBRARY_PATH "$usr"/lib/*-linux-gnu* "$unpacked"/lib/*-linux-gnu* "$usr/lib"
	prepend_path LIBRARY_PATH "$usr"/lib/*-linux-gnu*
	prepend_path C_INCLUDE_PATH "$usr/include" "$usr"/include/*-linux-gnu*
	prepend_path PERL5LIB "$usr/share/perl5" "$usr"/share/perl/*.*.* \
		"$usr"/lib/*/perl5/* "$usr"/lib/*/perl/*.*.*
}

# Make sure of $cache/NAME/bin/NAME, from PyPI's wheels of the further arguments.
need_python_tool() {
	[[ -x $cache/$1/bin/$1 ]] || install_wheels "$@"
}

# Make sure that $cache/NAME/bin/python has the wheels of the further arguments.
need_python_libraries() {
	local record=$cache/$1/wheels

	[[ ! -f $record || $(<"$record") != "$*" ]] || return 0
	install_wheels "$@"
	echo "$*" >"$record"
}

install_wheels() {
	local folder=$cache/$1
	shift

	need_packages python3-venv
	say "Installing with pip into $folder: $*"
	quietly python3 -m venv "$folder"
	quietly "$folder/bin/pip" install --only-binary=:all: "$@"
}

# Make sure that the prefix $cache/conda/NAME has the further arguments, from conda-forge.  Without
# micromamba, say so and fail.
need_conda() {
	local prefix=$cache/conda/$1
	shift

	[[ ! -f $prefix/complete || $(<"$prefix/complete") != "$*" ]] || return 0
	have micromamba || {
		say "warning: $* cannot be installed without micromamba on PATH; to get that, see"
		say "         https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
		return 1
	}
	mkdir -p "$cache/conda"
	(
		flock 8
		[[ ! -f $prefix/complete || $(<"$prefix/complete") != "$*" ]] || exit 0
		say "Installing from conda-forge into $prefix: $*"
		rm -rf "$prefix"
		quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
		echo "$*" >"$prefix/complete"
	) 8>"$cache/conda/lock" || exit
}

# Put folders at the front of the search path with the given name, and export it.
prepend_path() {
	local name=$1 folder
	shift
	for folder; do
		[[ :${!name-}: == *:"$folder":* ]] || export "$name=$folder${!name:+:${!name}}"
	done
}

use_unpacked_packages
