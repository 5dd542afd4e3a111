# apply_changes gives what a model does, however events are ordered, repeated and batched.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Property qw(check_property must_hold);
use Dlt::Random qw(between chance pick several shuffled);
use Dlt::Sql qw(define_view literal);
use Test::More;

my @COLUMNS = qw(id site value major minor op);

# Each orders events by major, then minor.
my @SEQUENCES = ('major, minor', 'major * 10 + minor', 'major::text, minor + 1');

sub key_of
{
	my ($event) = @_;

	return "$event->{id} $event->{site}";
}

sub sequence_of
{
	my ($event) = @_;

	return $event->{major} * 10 + $event->{minor};
}

# The model: per key, the event with the highest sequence, and of those the last to arrive.
sub surviving
{
	my (@arrived) = @_;
	my %winners;

	for my $event (@arrived)
	{
		my $winner = $winners{ key_of($event) };

		$winners{ key_of($event) } = $event
		  if !$winner || sequence_of($event) >= sequence_of($winner);
	}
	return grep { $_->{op} ne 'D' } @winners{ sort keys %winners };
}

# Events in order of arrival.  Either some share a key and a sequence, or some arrive many times.
sub random_events
{
	my ($sites, $with_ties) = @_;
	my %seen;
	my @events = several(
		20, 50,
		sub {
			+{
				id => between(1, 6),
				site => pick(@{$sites}),
				value => pick('a', 'b', 'c', '', undef),
				major => between(1, 4),
				minor => between(0, 2),
				op => pick(qw(I U U D)) };
		});

	return @events if $with_ties;
	@events = grep { !$seen{ key_of($_) . ' ' . sequence_of($_) }++ } @events;
	return shuffled(@events, several(5, 25, sub { pick(@events) }));
}

sub values_of
{
	my ($columns, @events) = @_;

	return 'SELECT WHERE false' if !@events;
	return 'VALUES ' . join ', ', map {
		'(' . join(', ', map { literal($_) } @{$_}{ @{$columns} }) . ')'
	} @events;
}

sub round
{
	my (@left_out) = @_;
	my %is_left_out = map { ($_ => 1) } @left_out;
	my @kept = grep { !$is_left_out{$_} } @COLUMNS;
	my ($keys, @sites) = @{ pick([ 'id', 'x' ], [ 'id,site', 'x', 'y' ]) };
	my $sequence = pick(@SEQUENCES);
	my $except = join ',', @left_out;
	my $with_ties = chance(0.25);

	# Between two flows, there is no saying which event arrived later.
	my @sources = $with_ties || chance(0.6) ? qw(events) : qw(events more_events);
	my $counts = 'SELECT value, count(*), max(id) FROM target GROUP BY value';
	my $script = join '', (map { <<~"SQL" } @sources), define_view('counts', $counts);
		CREATE TABLE $_ (id int, site text, value text, major int, minor int, op text);
		SELECT FROM dlt.apply_changes('target', '$_', keys => '{$keys}', sequence_by => '$sequence',
		    apply_as_deletes => 'op = ''D''', except_column_list => '{$except}', name => '$_');
		SQL
	my @waiting = random_events(\@sites, $with_ties);
	my @arrived;
	my $compare = sub {
		my ($when) = @_;

		return must_hold('target', values_of(\@kept, surviving(@arrived)), $when)
		  . must_hold('counts', $counts, $when);
	};

	while (my @batch = splice @waiting, 0, pick(1, 2, 5, 12))
	{
		push @arrived, @batch;
		$script .= 'INSERT INTO ' . pick(@sources) . ' ' . values_of(\@COLUMNS, @batch) . ";\n";
		next if @waiting && chance(0.3);
		$script .=
		  "SELECT FROM dlt.refresh('trial');\n" . $compare->('after ' . @arrived . ' events');
	}
	return
		$script
	  . "SELECT FROM dlt.refresh('trial', full_refresh => true);\n"
	  . $compare->('full refresh');
}

my $node = Dlt::Node->launch('events');

check_property($node, 'sequence kept', 15, sub { round(qw(op)) });
check_property($node, 'sequence not kept', 15, sub { round(qw(op major minor)) });
check_property($node, 'sequence partly kept', 5, sub { round(qw(op minor)) });

done_testing();
