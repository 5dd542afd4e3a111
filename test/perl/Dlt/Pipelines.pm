# A test server whose pipelines run in the background.
package Dlt::Pipelines;

use strict;
use warnings;

use parent 'Dlt::Node';

use Dlt::Sql qw(difference);
use Test::More;

sub launch_preloaded
{
	my ($class, $name, @settings) = @_;

	return $class->launch($name, "shared_preload_libraries = 'dlt'", @settings);
}

# While gate() is closed, a flow that calls it waits; while it is broken, the flow fails.
sub create_gate
{
	my ($self) = @_;

	return $self->sql(<<~'SQL');
		CREATE TABLE gate (state text);
		INSERT INTO gate VALUES ('open');
		CREATE FUNCTION gate() RETURNS boolean LANGUAGE plpgsql VOLATILE AS $$
		BEGIN
		    WHILE (SELECT state FROM public.gate) = 'closed' LOOP
		        PERFORM pg_sleep(0.02);
		    END LOOP;
		    IF (SELECT state FROM public.gate) = 'broken' THEN
		        RAISE 'the gate is broken';
		    END IF;
		    RETURN true;
		END $$;
		SQL
}

sub set_gate
{
	my ($self, $state) = @_;

	return $self->sql("UPDATE gate SET state = '$state'");
}

# The state in which an update ends.
sub outcome
{
	my ($self, $update) = @_;

	return $self->sql("SELECT dlt.wait($update)");
}

# Start an update with these arguments, and return the state in which it ends.
sub run_update
{
	my ($self, $arguments) = @_;

	return $self->outcome($self->sql("SELECT dlt.start($arguments)"));
}

sub wait_for_jobs
{
	my ($self, $count) = @_;

	return $self->wait_until("$count jobs run", "SELECT count(*) = $count FROM dlt.progress");
}

sub wait_for_no_workers
{
	my ($self) = @_;

	return $self->wait_until('the workers have left', <<~'SQL');
		SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type IN ('dlt worker', 'dlt scheduler')
		SQL
}

# Assert that a table comes to hold exactly the rows of a query.
sub comes_to_hold
{
	my ($self, $table, $query, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$self->wait_until($name, sub { $self->sql(difference($table, $query)) eq '' });
	return pass($name);
}

1;
