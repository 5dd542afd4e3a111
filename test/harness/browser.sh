# Chromium and Graphviz, for the tests that use Dlt::Browser.  Those skip if either is missing.

# Whether any of the given Perl programs needs them.
uses_browser() {
	(($# > 0)) && grep -q '^use Dlt::Browser' "$@"
}

# Debian's builds of both work only where apt puts them, so they are not unpacked into the cache.
need_browser() {
	local packages=(fonts-dejavu-core)

	have chromium || packages+=(chromium)
	have dot || packages+=(graphviz)
	((${#packages[@]} > 1)) && have apt-get || return 0
	prepare_apt
	if [[ $apt_mode != system ]] || ! (need_packages "${packages[@]}"); then
		say "warning: could not install ${packages[*]}; the tests that need them will skip"
	fi
}
