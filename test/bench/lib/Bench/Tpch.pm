# A TPC-H database with one warm connection.  Each query has a name such as q03, a dataset of that
# name in the schema "views", and a native materialized view in "baseline".
#
# A wrong method or wrong rows do not end a long run: they are printed, and counted by faults().

package Bench::Tpch;

use strict;
use warnings FATAL => 'all';

use Bench qw(elapsed_ms);
use Bench::Session;
use Carp qw(croak);
use List::Util qw(min);

my $QUICK_BASELINE_MS = 500;
my %faults;

sub folder
{
	return "$ENV{DLT_SHARED}/tpch";
}

# Start loading a database that has the extension.  Several can load at once; "ready" waits.
sub load
{
	my ($class, $database, $scale) = @_;
	my $self = bless { database => $database, scale => $scale }, $class;
	local $ENV{PGOPTIONS} = '-c maintenance_work_mem=512MB';

	open $self->{loader}, '-|', qw(psql --no-psqlrc --quiet), "--dbname=$database", "--set=sf=$scale",
	  map { '--file=' . folder() . "/$_.sql" } qw(load queries)
	  or croak "could not start psql: $!";
	return $self;
}

sub ready
{
	my ($self) = @_;
	my @output = readline $self->{loader};

	close $self->{loader} or croak "could not load $self->{database}:\n@output";
	$self->{session} = Bench::Session->new($self->{database});

	# Under a limit, a large change would be dropped from the log and leave auto nothing to decide.
	$self->query(<<~"SQL");
		ALTER DATABASE $self->{database} SET dlt.max_log_size = -1;
		SET dlt.max_log_size = -1;
		SET search_path = tpch;
		SELECT setseed(0.5);
		CREATE SCHEMA baseline
		SQL
	$self->{queries}{ sprintf 'q%02d', $_ } = $self->query("SELECT query FROM queries WHERE n = $_")
	  for split /\n/, $self->query('SELECT n FROM queries');
	return $self;
}

sub query
{
	my ($self, $sql) = @_;
	return $self->{session}->query($sql);
}

sub timed
{
	my ($self, $sql) = @_;
	return elapsed_ms(sub { $self->query($sql) });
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

sub settle
{
	my ($self) = @_;

	$self->query('VACUUM ANALYZE; CHECKPOINT');
	return;
}

sub define
{
	my ($self, $name, $text) = @_;

	$text //= $self->text($name);
	$self->query(<<~"SQL");
		SELECT dlt.create_materialized_view('views.$name', \$q\$$text\$q\$, refresh_policy => 'auto');
		CREATE MATERIALIZED VIEW baseline.$name AS $text WITH NO DATA
		SQL
	return;
}

sub drop
{
	my ($self, @names) = @_;

	$self->query("SELECT dlt.drop('views.$_'); DROP MATERIALIZED VIEW baseline.$_") for @names;
	return;
}

# Refresh and commit, by the given method if any.  Returns a hash of ms, method and reason.
sub refresh
{
	my ($self, $name, $expected) = @_;
	my $row;
	my $ms =
	  elapsed_ms(sub { $row = $self->query("SELECT method, reason FROM dlt.refresh('views.$name')") });
	my ($method, $reason) = split /[|]/, $row, 2;

	fault("$name at scale $self->{scale} was \"$method\", not \"$expected\": $reason")
	  if defined $expected && $method ne $expected;
	return { ms => $ms, method => $method, reason => $reason };
}

# Time REFRESH MATERIALIZED VIEW, and check the dataset against it.  A quick one gets a second try.
sub baseline_ms
{
	my ($self, $name) = @_;
	my $refresh = "REFRESH MATERIALIZED VIEW baseline.$name";
	my $ms = $self->timed($refresh);

	$ms = min($ms, $self->timed($refresh)) if $ms < $QUICK_BASELINE_MS;
	$self->check("views.$name", "TABLE baseline.$name");
	return $ms;
}

# Compare a table with a query, as multisets of text.
sub check
{
	my ($self, $table, $query) = @_;
	my $is_equal = $self->query(<<~"SQL");
		SELECT ARRAY(SELECT ROW(r.*)::text FROM $table r ORDER BY 1)
		     = ARRAY(SELECT ROW(r.*)::text FROM ($query) r ORDER BY 1)
		SQL

	fault("$table at scale $self->{scale} has wrong rows") if $is_equal ne 't';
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
