# Runs a trial, { views, actions }, and says what went wrong.
#
# The actions are those of Dlt::Random::Tables.  A trial makes its objects in the schema "trial".
# A failure is { view, signature, detail, script }: those with one signature look like one bug, and
# the script is all that had been run until then.  A failed change has no view.
package Dlt::Random::Trial;

use strict;
use warnings;

use Dlt::Sql qw(define_view difference);
use Exporter qw(import);
use Time::HiRes qw(time);

our @EXPORT_OK = qw(run_trial measure query_grows_slow);

my $MAX_ROWS = 2000;

# A view whose plain query takes longer may outgrow the statement timeout with the next change.
my $MAX_SECONDS = 0.5;

# A refresh may time out only if its plain query takes this long.
my $SLOW_SECONDS = 0.1;

# The reasons for a partial refresh that are given only from 10,000 rows on.
my $OF_MANY_ROWS = qr/it read all of|all of its rows|the change reached|OFFSET without LIMIT/;

my @PROLOGUE = (
	'SET client_min_messages = error',
	'SET statement_timeout = 0',
	'CREATE EXTENSION IF NOT EXISTS dlt',
	'DROP SCHEMA IF EXISTS trial CASCADE',
	'CREATE SCHEMA trial',
	'SET search_path = trial',
	'SET jit = off',
	"SET statement_timeout = '10s'");

# What the server itself may say to a valid query.  Such a query can prove nothing.
my $BEYOND_THE_SERVER = qr/statement timeout|FULL JOIN is only supported|failed to build any/;

# The server can miss that a window's run condition depends on an outer row, and reuse the rows that
# it found for another.  The plain query is then wrong itself.
my $MISJUDGED = qr/Run Condition: .*(?:\$\d|\b[a-z]\w*\.\w)/;

# Return { failures, counts, aborted }.  A view takes no further part once it has failed, and a
# failure that ends a transaction or the connection aborts the trial.
sub run_trial
{
	my ($session, $trial) = @_;
	my $self =
	  bless { session => $session, %{$trial}{qw(views is_plain)}, failures => [], counts => {} },
	  __PACKAGE__;

	$self->perform((map { +{ sql => $_ } } @PROLOGUE), @{ $trial->{actions} });
	$session->run('ROLLBACK') if $self->{in_transaction};
	return $self;
}

# Go through a trial with one of its views as a plain view.  Does that query ever get slow?
sub query_grows_slow
{
	my ($session, $trial, $view) = @_;

	return run_trial($session, { %{$trial}, views => [$view], is_plain => 1 })->{counts}{overgrown};
}

# The number of rows that a view would have in the present tables, or nothing if it is unfit for a
# trial.  A query that is simply wrong is fit, so that it gets reported.
sub measure
{
	my ($session, $view) = @_;
	my @views = map { "CREATE VIEW $_->{name} AS $_->{sql}" } @{ $view->{objects} };
	my ($status, $output) = $session->run(
		join ' \; ', 'BEGIN', "SET LOCAL statement_timeout = '200ms'",
		@views, "SELECT count(r.*::text) FROM (TABLE $view->{name} LIMIT $MAX_ROWS) r");
	my (undef, $plan) = $session->run("EXPLAIN (COSTS OFF) TABLE $view->{name}");

	$session->run('ROLLBACK');
	return if $plan =~ $MISJUDGED;
	return $output =~ $BEYOND_THE_SERVER ? () : 1 if $status ne 'ok';
	return $output < $MAX_ROWS / 4 ? $output : ();
}

sub fail
{
	my ($self, $view, $what, $message, $detail) = @_;
	my @script = (@{ $self->{log} }, $self->{in_transaction} ? 'ROLLBACK' : ());
	my $signature = $message =~ s/\n.*//sr =~ s/\b(?:trial\.)?\w*\d\w*/N/gr;

	push @{ $self->{failures} },
	  {
		view => $view,
		signature => $what . ($signature ne '' ? ": $signature" : ''),
		detail => $detail // $message,
		script => join('', map { "$_;\n" } @script) };
	$self->retire($view);
	return;
}

sub retire
{
	my ($self, $view) = @_;

	$self->{retired}{ $view->{name} } = 1 if $view;
	return;
}

# Retire a view whose changing tables have made some part of it huge.
sub overgrow
{
	my ($self, $view) = @_;

	$self->{counts}{overgrown}++;
	return $self->retire($view);
}

sub is_active
{
	my ($self, $view) = @_;

	return !$self->{aborted} && !($view && $self->{retired}{ $view->{name} });
}

# Run a statement, for a view or for all, and return its output unless it fails.
sub execute
{
	my ($self, $view, $stage, $sql) = @_;

	return if !$self->is_active($view);
	push @{ $self->{log} }, $sql;
	my ($status, $output) = $self->{session}->run($sql);

	return $output if $status eq 'ok';
	if ($status eq 'crash')
	{
		$self->fail($view, "crash in $stage", '', $output);
	}
	elsif ($stage eq 'the plain query' && $output =~ $BEYOND_THE_SERVER)
	{
		$self->retire($view);
	}
	else
	{
		$self->fail($view, "error in $stage", $output =~ s/^.*?ERROR: +//sr);
	}
	$self->{aborted} = 1 if !$view || $status eq 'crash' || $self->{in_transaction};
	return;
}

sub insert_statement
{
	my ($insert) = @_;

	return
		"INSERT INTO $insert->{table} ("
	  . join(', ', @{ $insert->{columns} })
	  . ') VALUES '
	  . join(', ', map { '(' . join(', ', @{$_}) . ')' } @{ $insert->{rows} })
	  . ($insert->{table} eq 'keyed' ? ' ON CONFLICT DO NOTHING' : '');
}

sub perform
{
	my ($self, @actions) = @_;
	my @views = @{ $self->{views} };

	for my $action (@actions)
	{
		last if $self->{aborted};
		if ($action->{actions})
		{
			$self->enclose(undef, @{$action}{qw(open close)},
				sub { $self->perform(@{ $action->{actions} }) });
		}
		elsif ($action->{define})
		{
			$self->define($_) for @views;
		}
		elsif (defined $action->{refresh})
		{
			$self->check($_, $action->{first})
			  for grep { $action->{refresh} >> ($_->{name} =~ s/\D//gr) % 30 & 1 } @views;
		}
		else
		{
			$self->{rebuilds} ||= $action->{rebuilds};
			$self->execute(undef, 'a change', $action->{sql} // insert_statement($action));
		}
	}
	return;
}

sub enclose
{
	my ($self, $view, $opening, $closing, $body) = @_;
	my $was_in_transaction = $self->{in_transaction};

	$self->execute($view, 'a change', $opening) // return;
	$self->{in_transaction} = 1;
	$body->();
	return if $self->{aborted};

	# The view may have been retired, and the transaction must end all the same.
	$self->execute(undef, 'the end of a transaction', $closing);
	$self->{in_transaction} = $was_in_transaction;
	return;
}

sub define
{
	my ($self, $view) = @_;
	my $policy = $view->{incremental} ? 'incremental' : 'auto';

	for my $object (@{ $view->{objects} })
	{
		my ($name, $sql) = @{$object}{qw(name sql)};

		$self->execute($view, 'a definition',
			$object->{kind} eq 'view' || $self->{is_plain}
			? "CREATE VIEW $name AS $sql"
			: define_view($name, $sql, $policy) =~ s/;\n\z//r);
	}
	return;
}

# A view that reads the clock equals its query only in the transaction of its refresh.
sub check
{
	my ($self, $view, $first) = @_;
	my $body = sub { $self->refresh($view, $first); $self->compare($view) };

	return $self->time_query($view) if $self->{is_plain};
	return $body->() if !$view->{clock} || $self->{in_transaction};
	return $self->enclose($view, 'BEGIN', 'COMMIT', $body);
}

sub time_query
{
	my ($self, $view) = @_;
	my $start = time;

	$self->execute($view, 'the plain query', "SELECT count(r.*::text) FROM $view->{name} r");
	return time - $start > $SLOW_SECONDS ? $self->overgrow($view) : ();
}

sub refresh
{
	my ($self, $view, $first) = @_;
	my $output = $self->execute($view, 'a refresh',
			'SELECT dataset, method, inserted + updated + deleted AS written, reason '
		  . "FROM dlt.refresh('trial.$view->{name}')") // return;

	return if $first;
	for my $line (split /\n/, $output)
	{
		my ($dataset, $method, $written, $reason) = split /\|/, $line, 4;

		if ($dataset eq "trial.$view->{name}")
		{
			$self->{counts}{refreshes}++;
			$self->{counts}{changed}++ if $written;
		}
		next if !$view->{incremental} || $self->{rebuilds} || $method =~ /^(?:incremental|none)$/;
		return $self->overgrow($view) if $method eq 'partial' && $reason =~ $OF_MANY_ROWS;
		return $self->fail($view, "method $method", $reason, "$dataset was $method: $reason");
	}
	return;
}

# dlt.verify runs the query in forms of its own, which must give the same rows.
sub verify
{
	my ($self, $view) = @_;
	my $doubted = $self->execute($view, 'verify',
		"SELECT * FROM dlt.verify('trial.$view->{name}') WHERE NOT ok") // return 0;

	return 1 if $doubted eq '';
	$self->fail($view, 'verify', '', "verify doubts right rows:\n$doubted");
	return 0;
}

sub compare
{
	my ($self, $view) = @_;

	for my $object (grep { $_->{kind} eq 'dataset' } @{ $view->{objects} })
	{
		my $query = difference(@{$object}{qw(name sql)}) =~ s/\s*\n\s*/ /gr =~ s/ \z//r;
		my $start = time;
		my $faults = $self->execute($view, 'the plain query', $query) // return;

		return $self->fail($view, 'wrong rows', '', "$object->{name} has wrong rows:\n$faults")
		  if $faults ne '';
		return $self->retire($view) if time - $start > $MAX_SECONDS;
	}
	return if !$view->{clock} && ++$view->{comparisons} % 3 == 0 && !$self->verify($view);
	my (undef, $rows) = $self->{session}->run("SELECT count(*) FROM $view->{name}");

	$self->{counts}{comparisons}++;
	$self->{counts}{empty}++ if $rows eq '0';
	$self->retire($view) if $rows =~ /^\d+$/ && $rows > $MAX_ROWS;
	return;
}

1;
