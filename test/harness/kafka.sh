# Apache Kafka and outside clients for it, for the tests and benchmarks that use Dlt::Kafka or
# Dlt::Registry.  Those start the servers; this only installs.
#
# Each folder is named after the files it was made from, so that checkouts can share the cache.

dependency_plugin=org.apache.maven.plugins:maven-dependency-plugin:3.6.1

# Whether any of the given Perl programs needs Kafka.
uses_kafka() {
	(($# > 0)) && grep -qE '^use Dlt::(Kafka|Registry)' "$@"
}

# Export DLT_JAVA, DLT_CLASSPATH, DLT_CLASS_ARCHIVE and DLT_PYTHON.
need_kafka() {
	local java=$checkout/test/java jars programs archive

	mkdir -p "$cache/kafka"
	need_packages openssl
	need_java
	install_once jars fetch_jars "$java/pom.xml"
	install_once programs compile_java "$java/pom.xml" "$java"/*.java
	export DLT_CLASSPATH="$programs/dlt.jar:$jars/*"
	need_python_clients
	install_once archive archive_classes "$java/pom.xml" "$java"/*.java "$DLT_JAVA"
	export DLT_CLASS_ARCHIVE=$archive/broker.jsa
}

uses_debezium() {
	(($# > 0)) && grep -q '^use Dlt::Debezium' "$@"
}

# Export DLT_DEBEZIUM and DLT_APICURIO, the class paths of Kafka Connect and of a real schema
# registry.  Call need_kafka first.
need_debezium() {
	local java=$checkout/test/java programs=${DLT_CLASSPATH%%:*} debezium apicurio

	install_once debezium fetch_debezium "$java/debezium/pom.xml"
	install_once apicurio assemble_apicurio "$java/apicurio/pom.xml"
	export DLT_DEBEZIUM="$programs:$debezium/*"
	export DLT_APICURIO="$programs:$apicurio/target/apicurio-for-tests-1-runner.jar"
}

# Export DLT_PYTHON.  This needs no Java.
need_python_clients() {
	local clients

	mkdir -p "$cache/kafka"
	install_once clients install_clients "$checkout/test/python/requirements.txt"
	export DLT_PYTHON=$clients/bin/python

	"${unprivileged[@]}" env --chdir=/ "$DLT_PYTHON" -c '' ||
		die "the user that runs the tests cannot run $DLT_PYTHON"
}

# install_once NAME FUNCTION FILE...: set $NAME to a folder that FUNCTION has filled.
install_once() {
	local folder

	folder=$cache/kafka/$1-$(cat "${@:3}" | cksum | cut -d ' ' -f 1)
	printf -v "$1" %s "$folder"
	[[ ! -e $folder/complete ]] || return 0
	(
		flock 8
		[[ ! -e $folder/complete ]] || exit 0
		rm -rf "$folder"
		"$2" "$folder"
		touch "$folder/complete"
	) 8>"$cache/kafka/lock"
}

java_works() {
	have mvn && have javac && [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] &&
		((BASH_REMATCH[1] >= 17))
}

# Debian's Java works only where apt puts it, so without root it comes from conda-forge.
need_java() {
	local conda=$cache/kafka/java

	[[ ! -d $conda ]] || prepend_path PATH "$conda/bin"
	if ! java_works && have apt-get; then
		prepare_apt
		[[ $apt_mode != system ]] || need_packages openjdk-17-jdk-headless maven
	fi
	if ! java_works && have micromamba; then
		say "Installing from conda-forge into $conda: openjdk 17, maven"
		quietly micromamba create --yes --prefix "$conda" --override-channels --channel conda-forge \
			openjdk=17 maven
		prepend_path PATH "$conda/bin"
	fi
	java_works || die "Kafka needs a JDK, 17 or later, and Maven" \
		"Put javac and mvn on PATH, or micromamba to have them taken from conda-forge."

	DLT_JAVA=$(dirname "$(realpath "$(command -v javac)")")/java
	export DLT_JAVA
}

maven() {
	quietly mvn --batch-mode --quiet -Dmaven.repo.local="$cache/kafka/maven" "$@"
}

fetch_jars() {
	say "Installing with Maven into $1: Apache Kafka"
	maven --file "$java/pom.xml" -DoutputDirectory="$1" "$dependency_plugin:copy-dependencies"
}

fetch_debezium() {
	say "Installing with Maven into $1: Kafka Connect and Debezium"
	maven --file "$java/debezium/pom.xml" -DoutputDirectory="$1" "$dependency_plugin:copy-dependencies"
}

# Quarkus wants the registry's own settings beside the project, and to be told where its classes are.
assemble_apicurio() {
	local resources=$1/src/main/resources

	say "Installing with Maven into $1: Apicurio Registry"
	install -D -m 644 "$java/apicurio/pom.xml" "$1/pom.xml"
	maven --file "$1/pom.xml" -DoutputDirectory="$resources" -DincludeArtifactIds=apicurio-registry-app \
		-Dmdep.unpack.includes=application.properties "$dependency_plugin:unpack-dependencies"
	printf '\nquarkus.index-dependency.app.%s' group-id=io.apicurio artifact-id=apicurio-registry-app \
		>>"$resources/application.properties"
	maven --file "$1/pom.xml" package
}

compile_java() {
	quietly javac -proc:none --release 17 -classpath "$jars/*" -d "$1/classes" "$java"/*.java
	quietly "${DLT_JAVA%/*}/jar" --create --file="$1/dlt.jar" -C "$1/classes" .
}

# Most of a broker's start goes to loading classes, so one is run to save them ready for use.  The
# others do without the archive if it is missing or does not fit their JVM.
archive_classes() {
	mkdir "$1"
	DLT_ROOT=$checkout perl -I "$checkout/test/perl" -MDlt::Kafka -e 'Dlt::Kafka->archive_classes(@ARGV)' \
		"$1/broker.jsa" || say "warning: could not archive Kafka's classes; brokers will start slowly"
}

# The system's Python is preferred: one in root's home is of no use to the user that runs the tests.
install_clients() {
	need_packages python3-venv
	say "Installing with pip into $1: clients for Kafka"
	quietly "$(PATH=/usr/bin:$PATH command -v python3)" -m venv "$1"
	quietly "$1/bin/pip" install --only-binary=:all: --requirement "$checkout/test/python/requirements.txt"
}
