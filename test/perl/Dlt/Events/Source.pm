# Random events, and the tables in which they arrive.
#
# An event is a row, with the "flow" that brings it to targets that have two.  Each table shows the
# same arrivals in another way: all of them or one flow's, and with all columns or without one.
package Dlt::Events::Source;

use strict;
use warnings;

use Dlt::Events::Sql qw(column_definitions insert_rows);
use Dlt::Random qw(between chance pick several shuffled);

# The expression, and the columns that it reads.
my %SEQUENCES = (
	single => [ 'major', qw(major) ],
	expression => [ 'major * 10 + minor', qw(major minor) ],
	composite => [ 'major, minor', qw(major minor) ]);

# Takes the kinds of "key" and "sequence", and whether there are "truncates" and "ties".
sub new
{
	my ($class, %options) = @_;
	my ($sequence_by, @sequence_columns) = @{ $SEQUENCES{ $options{sequence} } };
	my @keys = $options{key} eq 'single' ? qw(id) : qw(id site);

	return bless {
		%options,
		keys => \@keys,
		sequence_by => $sequence_by,
		sequence_columns => \@sequence_columns,
		columns => [ @keys, qw(a b c), @sequence_columns, 'op' ],

		# Few keys make long histories, and few values make versions merge and split.
		ids => pick(1, 1, 2, 4),
		sites => pick([qw(x y)], [ 'x', undef ], [ 'x', 'y', undef ]),
		variety => pick(1, 2, 2, 3),
		null_share => pick(0.1, 0.3, 0.6),
		delete_share => pick(0.05, 0.15, 0.3),
		tables => {}
	}, $class;
}

sub key_of
{
	my ($self, $event) = @_;

	return join ' ', map { $_ // 'null' } @{$event}{ @{ $self->{keys} } };
}

sub sequence_of
{
	my ($self, $event) = @_;

	return [ $event->{major} * 10 + $event->{minor} ] if $self->{sequence} eq 'expression';
	return [ @{$event}{ @{ $self->{sequence_columns} } } ];
}

sub random_event
{
	my ($self, $low, $high) = @_;
	my $value = sub { chance($self->{null_share}) ? undef : $_[ rand $self->{variety} ] };
	my %event = (
		id => between(1, $self->{ids}),
		site => pick(@{ $self->{sites} }),
		a => $value->('p', '', 'q'),
		b => $value->(1, 0, 2),
		c => $value->(qw(r s t)),
		major => between($low, $high),
		minor => between(0, 2),
		op => chance($self->{delete_share}) ? 'D' : 'U',
		flow => between(1, 2));

	if ($self->{truncates} && chance(0.08))
	{
		$event{op} = 'T';
		delete @event{qw(id site)} if chance(0.7);
	}
	return \%event;
}

# About so many events whose "major" is above $floor and at most 50 higher, in order of arrival and
# some more than once.
sub random_events
{
	my ($self, $count, $floor) = @_;
	my $per_major = $self->{ids} * @{ $self->{keys} } * ($self->{sequence} eq 'single' ? 1 : 3);
	my $span = 2 + int($count / $per_major * ($self->{ties} ? 0.5 : 1.2));
	my (%flow_at, @events);

	for my $event (map { $self->random_event($floor + 1, $floor + $span) } 1 .. $count)
	{
		if ($event->{op} ne 'T')
		{
			my $place = join ' ', $self->key_of($event), @{ $self->sequence_of($event) };

			next if $flow_at{$place} && !$self->{ties};

			# Between two flows, there is no saying which event arrived later.
			$event->{flow} = $flow_at{$place} //= $event->{flow};
		}
		push @events, $event;
	}
	@events = shuffled(@events, several(1, $count / 3, sub { pick(@events) }));
	return @events if chance(0.6);

	# Nearly in order, as real events are; else an early truncate would often make the rest moot.
	my @delayed = map { $_->{major} + rand($span / 2) } @events;

	return @events[ sort { $delayed[$a] <=> $delayed[$b] } keys @events ];
}

# The name of the table with the events of a flow (0 for all), and perhaps without a column.
sub table
{
	my ($self, $flow, $lacking) = @_;
	my $name = 'events' . ($flow ? "_$flow" : '') . ($lacking ? "_without_$lacking" : '');

	$self->{tables}{$name} =
	  { flow => $flow, columns => [ grep { $_ ne $lacking } @{ $self->{columns} } ] };
	return $name;
}

# Create the tables that have been asked for.
sub create_tables
{
	my ($self) = @_;

	return join '',
	  map { "CREATE TABLE $_ (" . column_definitions(@{ $self->{tables}{$_}{columns} }) . ");\n" }
	  sort keys %{ $self->{tables} };
}

sub insert
{
	my ($self, @events) = @_;
	my $script = '';

	for my $name (sort keys %{ $self->{tables} })
	{
		my ($flow, $columns) = @{ $self->{tables}{$name} }{qw(flow columns)};

		$script .= insert_rows($name, $columns, grep { !$flow || $_->{flow} == $flow } @events);
	}
	return $script;
}

1;
