# A target of apply_changes with one combination of options: its definition, and its model.
package Dlt::Events::Target;

use strict;
use warnings;

use Dlt::Events::Combinations qw(combinations describe);
use Dlt::Events::Model;
use Dlt::Events::Sql qw(array_of call column_definitions values_of);
use Dlt::Events::Tracking qw(histories random_tracking without);
use Dlt::Property qw(must_hold);
use Dlt::Random qw(chance pick);
use Dlt::Sql qw(define_view);

# All that can be chosen for a target, whatever its source.  "nulls" has a word for each flow.
sub all_options
{
	my @options = combinations(
		history => [ histories() ],
		deletes => [ 0, 1 ],
		nulls => [ 'set', 'ignore', 'set set', 'set ignore', 'ignore set', 'ignore ignore' ],
		columns_differ => [ 0, 1 ],
		list => [qw(column_list except_column_list none)],
		sequence_kept => [ 0, 1 ],
		reads => [qw(table query)]);

	return grep {
		($_->{sequence_kept} || $_->{list} ne 'none')
		  && (!$_->{columns_differ} || $_->{nulls} =~ / /)
	} @options;
}

sub new
{
	my ($class, $name, $source, $options) = @_;
	my $self = bless { name => $name, source => $source, options => $options }, $class;
	my @nulls = split ' ', $options->{nulls};
	my @left_out = $options->{list} eq 'none' ? () : 'op';

	if (!$options->{sequence_kept})
	{
		my @columns = @{ $source->{sequence_columns} };

		push @left_out, chance(0.25) ? pick(@columns) : @columns;
	}
	$self->{kept} = [ without($source->{columns}, @left_out) ];
	$self->{flows} = [ map { $self->make_flow(@nulls > 1 ? $_ + 1 : 0, $nulls[$_]) } keys @nulls ];
	$self->{tracking} = random_tracking(
		$options->{history},
		[ without($self->{kept}, @{ $source->{keys} }) ],
		$source->{sequence_columns});
	$self->{columns} = [ @{ $self->{kept} }, @{ $self->{tracking}{added} } ];
	return $self;
}

# An only flow has the number 0.
sub make_flow
{
	my ($self, $number, $nulls) = @_;
	my ($source, $options) = @{$self}{qw(source options)};
	my $lacking = $options->{columns_differ} ? ($number == 1 ? 'c' : 'b') : '';
	my @kept = without($self->{kept}, $lacking);
	my @read = $options->{list} eq 'none' ? @kept : @{ $source->{columns} };
	my @arguments = (ignore_null_updates => $nulls eq 'ignore' ? 'true' : 'false');

	push @arguments,
	  source => $options->{reads} eq 'table'
	  ? $source->table($number, $options->{list} eq 'none' ? $lacking : '')
	  : sprintf('SELECT %s FROM STREAM(%s) WHERE major > 0',
		join(', ', @read), $source->table($number, ''));
	push @arguments, name => "flow_$number" if $number;
	push @arguments, apply_as_deletes => q{op = 'D'} if $options->{deletes};
	push @arguments, apply_as_truncates => q{op = 'T'} if $source->{truncates};
	push @arguments, column_list => array_of(@kept) if $options->{list} eq 'column_list';
	push @arguments, except_column_list => array_of(without(\@read, @kept))
	  if $options->{list} eq 'except_column_list';
	return { kept => \@kept, partial => $nulls eq 'ignore', arguments => \@arguments };
}

sub define
{
	my ($self) = @_;
	my $script = '-- ' . describe($self->{options}) . "\n";

	$script .= call(
		'create_streaming_table',
		name => $self->{name},
		columns => column_definitions(@{ $self->{columns} })
	) if $self->{options}{columns_differ};
	$script .= call(
		'apply_changes',
		target => $self->{name},
		keys => array_of(@{ $self->{source}{keys} }),
		sequence_by => $self->{source}{sequence_by},
		@{ $_->{arguments} }, @{ $self->{tracking}{arguments} }) for @{ $self->{flows} };
	return $script;
}

# Give the target a view and a mirror, which are checked with it from now on.
sub define_readers
{
	my ($self) = @_;
	my $name = $self->{name};
	my $is_history = $self->{tracking}{type} == 2;
	my $groups = $is_history ? 'a, __end_at' : 'a';

	$self->{view_query} = "SELECT $groups, count(*), sum(b), max(id) FROM $name GROUP BY $groups";
	return define_view("${name}_view", $self->{view_query})
	  . call(
		'apply_changes',
		target => "${name}_mirror",
		source => "CHANGES($name)",
		keys => array_of(@{ $self->{source}{keys} }, $is_history ? '__start_at' : ()),
		sequence_by => '_change_id',
		apply_as_deletes => q{_change_type = 'delete'},
		apply_as_truncates => q{_change_type = 'truncate'},
		column_list => array_of(@{ $self->{columns} }));
}

# What a row of the source means to this target.
sub interpret
{
	my ($self, $row) = @_;
	my $flow = $self->{flows}[ @{ $self->{flows} } > 1 ? $row->{flow} - 1 : 0 ];
	my $sequence = $self->{source}->sequence_of($row);

	return { action => 'truncate', sequence => $sequence } if $row->{op} eq 'T';
	return {
		action => $row->{op} eq 'D' && $self->{options}{deletes} ? 'delete' : 'upsert',
		sequence => $sequence,
		key => $self->{source}->key_of($row),
		values => { %{$row}{ @{ $flow->{kept} } } },
		partial => $flow->{partial}
	};
}

# SQL that checks the target and its readers.  The past is arrays of events, each newer than the one
# before, and between them the functions that tell which rows were purged.
sub check
{
	my ($self, $when, @past) = @_;
	my $name = $self->{name};
	my $model = Dlt::Events::Model->new(%{ $self->{tracking} }{qw(type tracked)});

	for my $step (@past)
	{
		ref $step eq 'CODE'
		  ? $model->purge($step)
		  : $model->apply(map { $self->interpret($_) } @{$step});
	}

	my $script = must_hold($name, values_of($self->{columns}, $model->rows), $when);

	return $script if !$self->{view_query};
	return
		$script
	  . must_hold("${name}_view", $self->{view_query}, $when)
	  . must_hold("${name}_mirror", "TABLE $name", $when);
}

1;
