# A test server that has a current database, and assertions about the datasets in it.
package Dlt::Node;

use strict;
use warnings;
use feature qw(state);

use parent 'PostgreSQL::Test::Cluster';

use Carp qw(croak);
use Dlt::Sql qw(difference literal);
use List::Util qw(max min sum);
use Test::More;
use Time::HiRes qw(sleep time);

# Make a server without starting it.  Each setting is a line of postgresql.conf.
sub create
{
	my ($class, $name, @settings) = @_;

	return $class->new($name)->prepare([], @settings);
}

# The same for a node that has been named, with further options for initdb.
sub prepare
{
	my ($self, $options, @settings) = @_;

	$self->init_cluster(@$options);
	$self->append_conf(
		'postgresql.conf', join "\n",
		'log_statement = none',
		"timezone = 'UTC'", @settings);
	$self->use_database('postgres');
	return $self;
}

# A test's first plain cluster is a copy of the harness's, which costs a tenth of initdb.  Later ones
# are not, so that they have system identifiers of their own.  Only the TAP modules of 17 and later
# can be told to copy, so the command is exchanged on its way out.
sub init_cluster
{
	my ($self, @options) = @_;
	state $unused = $ENV{DLT_CLUSTERS} && "$ENV{DLT_CLUSTERS}/" . getpwuid $>;
	my $run = \&PostgreSQL::Test::Utils::system_or_bail;

	no warnings 'redefine';    ## no critic (ProhibitNoWarnings)
	local *PostgreSQL::Test::Utils::system_or_bail = sub {
		my @command = @_;

		if ($command[0] eq 'initdb' && $unused && !@options && !$self->install_path)
		{
			@command = ('cp', '-a', $unused, $self->data_dir);
			undef $unused;
		}
		return $run->(@command);
	};
	return $self->init(extra => [ '--no-locale', '--encoding=UTF8', @options ]);
}

# Make a server, start it, and create the extension.
sub launch
{
	my ($class, @arguments) = @_;
	my $node = $class->create(@arguments);

	$node->start;
	$node->sql('CREATE EXTENSION dlt');
	return $node;
}

# "pg_ctl restart" would run the server's binary itself, past the wrapper of a sanitizer build.
sub restart
{
	my ($self) = @_;

	$self->stop;
	return $self->start;
}

sub database
{
	my ($self) = @_;

	return $self->{dlt_database};
}

sub use_database
{
	my ($self, $name) = @_;

	$self->{dlt_database} = $name;
	return;
}

sub use_new_database
{
	my ($self, $name) = @_;

	$self->safe_psql('postgres', qq{CREATE DATABASE "$name"});
	$self->use_database($name);
	return;
}

# Run a script in a new connection; return its exit status, its output and its messages.
sub attempt
{
	my ($self, $script, %options) = @_;
	my @result = eval {
		$self->psql(
			$self->{dlt_database}, $script,
			timeout => $PostgreSQL::Test::Utils::timeout_default,
			%options);
	};

	return @result if @result;

	# A psql that cannot connect may be gone before it is handed the script.
	return (2, '', 'psql ended before it had read its script') if $@ =~ /^ack Broken pipe/;
	croak $@;
}

# Run a script that must succeed, and return its output.
sub sql
{
	my ($self, $script) = @_;
	my ($status, $output, $messages) = $self->attempt($script);

	croak "$messages\nwhile running:\n$script" if $status != 0;
	note $messages if $messages ne '';
	return $output;
}

# Wait until a function returns true, or a script prints "t".  Each look costs a connection, so they
# grow rarer as the wait goes on.
sub wait_until
{
	my ($self, $what, $condition) = @_;
	my $start = time;

	until (ref $condition ? $condition->() : $self->sql($condition) eq 't')
	{
		my $waited = time - $start;

		croak "timed out waiting until $what" if $waited > $PostgreSQL::Test::Utils::timeout_default;
		sleep max(0.05, min(0.25, $waited / 5));
	}
	return;
}

# Refresh, and return the method of each dataset by its qualified name.
sub refresh
{
	my ($self, $selector) = @_;
	my $rows = $self->sql('SELECT dataset, method FROM dlt.refresh(' . literal($selector) . ')');

	return { split /[|\n]/, $rows };
}

# The qualified names of the change logs.
sub logs
{
	my ($self) = @_;

	return split /\n/, $self->sql(<<~'SQL');
		SELECT 'dlt_internal.' || tablename FROM pg_tables
		WHERE schemaname = 'dlt_internal' AND tablename ~ '^log_\d+$'
		SQL
}

sub logged_batches
{
	my ($self) = @_;
	my @logs = $self->logs or croak 'there are no logs';

	return sum(split /\n/, $self->sql(join '', map { "SELECT count(*) FROM $_;" } @logs));
}

# Describe whatever exists on behalf of datasets: catalog rows, internal objects and triggers.
sub footprint
{
	my ($self) = @_;
	my $catalog = join '',
	  map { "SELECT DISTINCT 'rows in $_' FROM dlt_internal.$_;" }
	  qw(dataset flow expectation source reader quarantine kafka_offset roster feed_era record_key sink sink_home sink_topic);

	return $self->sql($catalog . <<~'SQL');
		SELECT pg_describe_object(d.classid, d.objid, 0)
		FROM pg_depend d
		WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = 'dlt_internal'::regnamespace
		  AND NOT EXISTS (SELECT FROM pg_depend e
		                  WHERE (e.classid, e.objid, e.deptype) = (d.classid, d.objid, 'e'));
		SELECT pg_describe_object(t.tableoid, t.oid, 0)
		FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
		WHERE p.pronamespace = 'dlt_internal'::regnamespace AND t.tgname <> 'dlt_owner_only';
		SQL
}

# Assert that a table holds exactly the rows of a query.
sub holds
{
	my ($self, $table, $query, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is($self->sql(difference($table, $query)), '', $name);
}

# Assert that a script stops at an error.  The pattern sees "ERROR:  <SQLSTATE>: <message>".
sub fails
{
	my ($self, $script, $pattern, $name) = @_;
	my ($status, undef, $messages) = $self->attempt("\\set VERBOSITY verbose\n$script");
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like($status == 0 ? 'no error' : $messages, $pattern, $name);
}

1;
