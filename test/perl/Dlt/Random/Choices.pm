# Random choices that are recorded, so that a query can be made again from simpler ones.
#
# The record is a tree of parts: { label, choices, parts }.  When a generator is replayed, a choice
# that is missing or no longer on offer becomes the first alternative, which must be the simplest
# and must not recurse.  So any tree gives a query that the generator could have made, and shrinking
# cannot wander into one that is invalid or whose result is open.  Weights and probabilities play no
# part in a replay.
package Dlt::Random::Choices;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(first sum);

our @EXPORT_OK = qw(record part choose choose_by maybe optional one_of list_of fresh_name
  uses rationed spend simpler_trees);

# The run in progress, and the part that it is in.
my %now;

# Run a generator, afresh or from a tree.  Return its result, its tree and the constructs it used.
sub record
{
	my ($generator, $tree) = @_;

	%now = (
		replay => defined $tree,
		old => $tree,
		new => { label => 'root', choices => [], parts => [] },
		names => {},
		constructs => {},
		fuel => 1);
	my $result = $generator->();

	return ($result, $now{new}, [ sort keys %{ $now{constructs} } ]);
}

sub uses
{
	my ($construct) = @_;

	$now{constructs}{$construct} = 1;
	return;
}

# Use up a share of the size allowed to a query.
sub spend
{
	my ($share) = @_;

	$now{fuel} -= $share;
	return;
}

# The weight or probability of something that makes the query grow.
sub rationed
{
	my ($weight) = @_;

	return $now{fuel} > 0 ? $weight * $now{fuel} : 0;
}

# Make something whose choices can be dropped together, or give way to a like part inside it.
sub part
{
	my ($label, $make) = @_;
	my $position = grep { $_->{label} eq $label } @{ $now{new}{parts} };
	my @old = grep { $_->{label} eq $label } @{ $now{old} ? $now{old}{parts} : [] };
	my $new = { label => $label, choices => [], parts => [] };

	push @{ $now{new}{parts} }, $new;
	local @now{qw(old new)} = ($old[$position], $new);
	return $make->();
}

sub recorded
{
	return $now{old} && $now{old}{choices}[ @{ $now{new}{choices} } ];
}

# The index of one of the names.
sub draw
{
	my ($names, $weights) = @_;
	my $index = 0;

	if ($now{replay})
	{
		my $name = recorded();

		$index = (first { $names->[$_] eq $name } 0 .. $#{$names}) // 0 if defined $name;
	}
	elsif ($weights)
	{
		my $point = rand() * sum(@{$weights});

		$index = (first { ($point -= $weights->[$_]) < 0 } 0 .. $#{$names}) // 0;
	}
	else
	{
		$index = int rand @{$names};
	}
	push @{ $now{new}{choices} }, $names->[$index];
	return $index;
}

sub choose
{
	my (@strings) = @_;

	return $strings[ draw(\@strings) ];
}

# One of some hashes, which are known by a field.
sub choose_by
{
	my ($field, @hashes) = @_;

	return $hashes[ draw([ map { $_->{$field} } @hashes ]) ];
}

sub maybe
{
	my ($probability) = @_;

	return draw([qw(no yes)], [ 1 - $probability, $probability ]);
}

# What a function makes, or else an empty list.
sub optional
{
	my ($label, $probability, $make) = @_;

	return part($label, sub { maybe($probability) ? $make->() : () });
}

# Follow one of the rules, each [ name, weight, function ].  A name is counted as a construct unless
# it starts with a hyphen.  A rule that would be invalid here must be left out, not given no weight.
sub one_of
{
	my ($label, @rules) = @_;

	return part(
		$label,
		sub {
			my $rule = $rules[ draw([ map { $_->[0] } @rules ], [ map { $_->[1] } @rules ]) ];

			uses($rule->[0]) if $rule->[0] !~ /^-/;
			return $rule->[2]->();
		});
}

# Call a function up to $most times, each with a probability.
sub list_of
{
	my ($label, $most, $probability, $make) = @_;

	return map { optional($label, $probability, $make) } 1 .. $most;
}

# A name survives a replay, so that the choices that refer to it keep their meaning.
sub fresh_name
{
	my ($prefix) = @_;
	my $name = recorded();
	my $number = $now{replay} ? 100 : 0;

	$name = $prefix . ++$number while !$name || $name !~ /^$prefix\d+$/ || $now{names}{$name};
	$now{names}{$name} = 1;
	push @{ $now{new}{choices} }, $name;
	return $name;
}

sub descendants
{
	my ($tree) = @_;

	return map { ($_, descendants($_)) } @{ $tree->{parts} };
}

sub replaced
{
	my ($tree, $old, @new) = @_;

	return @new if $tree == $old;
	return { %{$tree}, parts => [ map { replaced($_, $old, @new) } @{ $tree->{parts} } ] };
}

sub without_choice
{
	my ($part, $index) = @_;
	my @choices = @{ $part->{choices} };

	$choices[$index] = undef;
	return { %{$part}, choices => \@choices };
}

# Functions that each return the tree with one part simplified, the boldest first.
sub simpler_trees
{
	my ($tree) = @_;
	my (@bold, @fine);

	for my $part (descendants($tree))
	{
		my $label = $part->{label};

		push @bold, map { [ $part, $_ ] } { label => $label, choices => [], parts => [] },
		  grep { $_->{label} eq $label } descendants($part);
		push @fine, [$part],
		  map { [ $part, without_choice($part, $_) ] } 0 .. $#{ $part->{choices} };
	}
	return map { deferred_edit($tree, @{$_}) } @bold, @fine;
}

sub deferred_edit
{
	my (@arguments) = @_;

	return sub { replaced(@arguments) };
}

1;
