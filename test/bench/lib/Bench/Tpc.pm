# A database of TPC-H or TPC-DS with one warm connection.  Each query has a name such as q03, and
# can be defined as a dataset of that name in the schema "views".
#
# Wrong rows do not end a long run: they are printed, and counted by faults().

package Bench::Tpc;

use strict;
use warnings FATAL => 'all';

use Bench qw(elapsed_ms read_lines);
use Bench::Session;
use Carp qw(croak);
use Exporter qw(import);
use File::Temp;
use List::Util qw(uniq);
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw(chosen progress);

my %faults;

# The words of an environment variable, in the order of the known ones; by default all of those.
sub chosen
{
	my ($variable, @known) = @_;
	my @words = split q{ }, $ENV{$variable} // '' or return @known;
	my %is_known = map { $_ => 1 } @known;
	my %is_chosen = map { $_ => 1 } @words;

	$is_known{$_} or die "$variable cannot have \"$_\"; there are: @known\n" for @words;
	return grep { $is_chosen{$_} } @known;
}

sub progress
{
	my ($text) = @_;

	printf "  [%4d s] %s\n", time - $^T, $text;
	return;
}

# Generate a "suite" at a "scale", and load it into the schema of its name in a "database" that has
# the extension.  With "counts_cpu", times are the backend's CPU time rather than wall-clock.
sub load
{
	my ($class, %options) = @_;
	my $self = bless {%options}, $class;
	my ($suite, $database) = @options{qw(suite database)};
	my $folder = File::Temp->newdir;

	system($ENV{ 'DLT_PYTHON_' . uc $suite }, "$ENV{DLT_ROOT}/test/python/tpc.py",
		$suite, $options{scale}, $folder) == 0
	  or croak "could not generate the data of $suite";
	for my $path (glob "$folder/q*.sql")
	{
		my ($name) = $path =~ /(q\d+)[.]sql$/;

		$self->{queries}{$name} = without_final_order(join '', read_lines($path));
	}

	# Under a limit, a large change would be dropped from the log and leave auto nothing to decide.
	Bench::Session->new($database)->query(<<~"SQL");
		CREATE SCHEMA $suite;
		CREATE EXTENSION pg_prewarm;
		ALTER DATABASE $database SET search_path = $suite;
		ALTER DATABASE $database SET work_mem = '64MB';
		ALTER DATABASE $database SET maintenance_work_mem = '512MB';
		ALTER DATABASE $database SET dlt.max_log_size = -1
		SQL
	system(qw(psql --no-psqlrc --quiet --single-transaction --set=ON_ERROR_STOP=1), "--dbname=$database",
		"--file=$folder/load.sql", "--file=$ENV{DLT_ROOT}/test/bench/tpc/$suite.sql") == 0
	  or croak "could not load $database";

	$self->{session} = Bench::Session->new($database);
	$self->{pid} = $self->query('SELECT pg_backend_pid()');
	$self->query('SELECT setseed(0.5)');
	return $self;
}

# A stored result has no order, so a last ORDER BY of plain columns stays only if a LIMIT needs it.
sub without_final_order
{
	my ($text) = @_;

	$text =~ s/[\s;]+\z//;
	$text =~ s/\s+ORDER\s+BY\s[\w\s,.]+\z//i if !has_limit($text);
	return $text;
}

sub has_limit
{
	my ($text) = @_;
	return scalar $text =~ /\bLIMIT\s+\d+/i;
}

sub query
{
	my ($self, $sql) = @_;
	return $self->{session}->query($sql);
}

# The kernel brings a process's account up to date when it goes to sleep.
sub cpu_ms
{
	my ($self) = @_;

	sleep 0.001;
	my ($nanoseconds) = split q{ }, (read_lines("/proc/$self->{pid}/schedstat"))[0];
	return $nanoseconds / 1e6;
}

# Run statements, and return their milliseconds and what they print.
sub timed_query
{
	my ($self, $sql) = @_;
	my $start = $self->{counts_cpu} && $self->cpu_ms;
	my $output;
	my $ms = elapsed_ms(sub { $output = $self->query($sql) });

	return $self->{counts_cpu} ? $self->cpu_ms - $start : $ms, $output;
}

sub timed
{
	my ($self, $sql) = @_;
	my ($ms) = $self->timed_query($sql);

	return $ms;
}

sub text
{
	my ($self, $name) = @_;
	return $self->{queries}{$name};
}

sub reads
{
	my ($self, $name, @tables) = @_;
	return scalar grep { $self->text($name) =~ /\b$_\b/ } @tables;
}

# Vacuum, with the options and tables of that command, and read the suite's data into shared buffers.
sub settle
{
	my ($self, $vacuumed) = @_;

	$self->query(<<~"SQL");
		VACUUM $vacuumed;
		SELECT sum(public.pg_prewarm(oid)) FROM pg_class
		WHERE relnamespace = '$self->{suite}'::regnamespace AND relkind IN ('r', 'i');
		CHECKPOINT
		SQL
	return;
}

# Define one of the suite's queries, or another text.  Columns are renamed if two have one name.
sub define
{
	my ($self, $name, $text) = @_;

	$text //= $self->text($name);
	my @columns = map { (split /[|]/)[0] } split /\n/, $self->query("$text\n\\gdesc\n");

	$text = "SELECT * FROM ($text\n) q (" . join(', ', map { "c$_" } 1 .. @columns) . ')'
	  if uniq(@columns) < @columns;
	$self->{queries}{$name} = $text;
	$self->query(
		"SELECT dlt.create_materialized_view('views.$name', \$q\$$text\$q\$, refresh_policy => 'auto')");
	return;
}

sub drop
{
	my ($self, @names) = @_;

	$self->query("SELECT dlt.drop('views.$_')") for @names;
	return;
}

# Refresh and commit.  Returns a hash of ms, method and reason.
sub refresh
{
	my ($self, $name) = @_;
	my ($ms, $row) = $self->timed_query("SELECT method, reason FROM dlt.refresh('views.$name')");
	my ($method, $reason) = split /[|]/, $row, 2;

	return { ms => $ms, method => $method, reason => $reason };
}

sub rebuild_ms
{
	my ($self, $name) = @_;
	return $self->timed("SELECT FROM dlt.refresh('views.$name', full_refresh => true)");
}

sub is_equal
{
	my ($self, $one, $other) = @_;

	return 't' eq $self->query(<<~"SQL");
		SELECT NOT EXISTS ((TABLE $one EXCEPT ALL TABLE $other) UNION ALL (TABLE $other EXCEPT ALL TABLE $one))
		SQL
}

# Compare a query's dataset with a table of its rows.  Under a LIMIT the two may break ties
# differently, and then dlt.verify decides.
sub check
{
	my ($self, $name, $table) = @_;

	return if $self->is_equal("views.$name", $table);
	if (has_limit($self->text($name)) && $self->query("SELECT ok FROM dlt.verify('views.$name')") eq 't')
	{
		progress("$name differs from its query under a LIMIT, and dlt.verify accepts it");
		return;
	}
	fault("$name at scale $self->{scale} has wrong rows");
	return;
}

sub state_bytes
{
	my ($self, $name) = @_;

	return $self->query(<<~"SQL");
		SELECT coalesce(sum(pg_total_relation_size(c.oid)), 0)
		FROM dlt_internal.dataset d
		JOIN pg_class c ON c.relname ~ ('^state_' || d.id || '_[0-9]+\$')
		WHERE d.relation::oid = 'views.$name'::regclass
		  AND c.relnamespace = 'dlt_internal'::regnamespace AND c.relkind = 'r'
		SQL
}

sub fault
{
	my ($message) = @_;

	print "  WRONG: $message\n" if !$faults{$message}++;
	return;
}

sub faults
{
	return scalar keys %faults;
}

1;
