# Makes a failing trial smaller, for as long as it fails with the same signature.
package Dlt::Random::Shrink;

use strict;
use warnings;

use Dlt::Random::Choices qw(simpler_trees);
use Dlt::Random::Query qw(random_view);
use Dlt::Random::Trial qw(run_trial);
use Exporter qw(import);
use List::Util qw(first);
use Time::HiRes qw(time);

our @EXPORT_OK = qw(shrink);

# Return the failure of the smallest trial found in the time allowed, or nothing if the failure does
# not happen again.
sub shrink
{
	my ($session, $trial, $failure, $seconds) = @_;
	my $self = bless {
		session => $session,
		trial => $trial,
		signature => $failure->{signature},
		deadline => time + $seconds },
	  __PACKAGE__;

	$self->attempt(views => [ $failure->{view} // () ]) or $self->attempt or return;
	while (!$self->is_late)
	{
		my $before = $self->{failure}{script};

		$self->shrink_list($self->{trial}{views}, sub { $self->attempt(views => @_) })
		  if @{ $self->{trial}{views} } > 1;
		$self->shrink_actions($self->{trial}{actions}, sub { $self->attempt(actions => @_) });
		$self->shrink_query($_) for 0 .. $#{ $self->{trial}{views} };
		last if $self->{failure}{script} eq $before && $self->{fine};

		# Single rows and values come last, as a smaller query needs fewer of them.
		$self->{fine} = 1;
	}
	return $self->{failure};
}

sub is_late
{
	my ($self) = @_;

	return time > $self->{deadline};
}

# Adopt some changes to the trial if it still fails.
sub attempt
{
	my ($self, %changes) = @_;

	return 0 if $self->{failure} && $self->is_late;
	my $trial = { %{ $self->{trial} }, %changes };
	my $outcome = run_trial($self->{session}, $trial);
	my $failure = first { $_->{signature} eq $self->{signature} } @{ $outcome->{failures} };

	return 0 if !$failure;
	@{$self}{qw(trial failure)} = ($trial, $failure);
	return 1;
}

# Leave out ever smaller runs of items, from the end.  $accept tries a list; return what remains.
sub shrink_list
{
	my ($self, $list, $accept) = @_;
	my @items = @{$list};

	for (my $size = int((@items + 1) / 2); $size > 0; $size = int($size / 2))
	{
		for (my $end = @items; $end > 0; $end -= $size)
		{
			my @fewer = @items[ 0 .. $end - $size - 1, $end .. $#items ];

			@items = @fewer if $accept->(\@fewer);
		}
	}
	return @items;
}

sub shrink_actions
{
	my ($self, $list, $accept) = @_;
	my @actions = $self->shrink_list($list, $accept);

	for my $index (reverse 0 .. $#actions)
	{
		my $action = $actions[$index];
		my $replace = sub {
			my @changed = @actions;

			splice @changed, $index, 1, @_;
			return 0 if !$accept->(\@changed);
			@actions = @changed;
			return 1;
		};

		if ($action->{actions})
		{
			my @inner = $self->shrink_actions($action->{actions},
				sub { $replace->({ %{$action}, actions => shift }) });

			$replace->(@inner);
		}
		elsif ($action->{rows} && $self->{fine})
		{
			$self->shrink_insert($action, $replace);
		}
	}
	return @actions;
}

# Leave out rows, and then columns.
sub shrink_insert
{
	my ($self, $insert, $replace) = @_;
	my @rows = $self->shrink_list($insert->{rows},
		sub { my ($rows) = @_; @{$rows} && $replace->({ %{$insert}, rows => $rows }) });
	my $accept = sub {
		my @kept = @{ shift() };

		return @kept && $replace->(
			{
				%{$insert},
				columns => [ @{ $insert->{columns} }[@kept] ],
				rows => [ map { [ @{$_}[@kept] ] } @rows ] });
	};

	$self->shrink_list([ 0 .. $#{ $insert->{columns} } ], $accept);
	return;
}

# Names do not count, since a replay may number them differently.
sub text
{
	my ($view) = @_;

	return join(';', map { $_->{sql} } @{ $view->{objects} }) =~ s/(?<=[a-z])\d+//gr;
}

sub shrink_query
{
	my ($self, $index) = @_;
	my $view = $self->{trial}{views}[$index];
	my @edits = simpler_trees($view->{tree});
	my ($next, %tried) = (0);

	while ($next < @edits && !$self->is_late)
	{
		my @views = @{ $self->{trial}{views} };
		my $simpler = $views[$index] = random_view($view->{name}, $edits[ $next++ ]->());
		my $sql = join ';', map { $_->{sql} } @{ $simpler->{objects} };

		next if length text($simpler) >= length text($view) || $tried{$sql}++;
		next if !$self->attempt(views => \@views);
		$view = $simpler;
		@edits = simpler_trees($view->{tree});
		$next--;
	}
	return;
}

1;
