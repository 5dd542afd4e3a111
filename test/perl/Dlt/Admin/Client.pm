# A lasting connection that runs lists of statements as transactions.
package Dlt::Admin::Client;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Random::Session;

sub new
{
	my ($class, $node, $database, $role) = @_;
	my $session = Dlt::Random::Session->new($node->connstr($database) . " application_name=$role options=-cclient_min_messages=error");
	my $self = bless { session => $session }, $class;

	$self->run("\\set VERBOSITY verbose\nSELECT");
	$self->run("SET ROLE $role") if $role ne 'administrator';
	return $self;
}

# Return the error, which is empty if the statements committed, and what they printed.  They travel
# as one query, so the server makes a transaction of them, or none of a single statement.
sub attempt
{
	my ($self, @statements) = @_;
	my ($status, $output) = $self->{session}->run(join "\\;\n", @statements);

	croak "the connection was lost: $output\nwhile running: @statements" if $status eq 'crash';
	return $status eq 'ok' ? ('', $output) : ($output =~ s/\A.*?(?=ERROR: )//sr, '');
}

sub run
{
	my ($self, @statements) = @_;
	my ($error, $output) = $self->attempt(@statements);

	croak "$error\nwhile running: @statements" if $error;
	return $output;
}

sub disconnect
{
	my ($self) = @_;

	return $self->{session}->disconnect;
}

1;
