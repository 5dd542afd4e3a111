# apply_changes_from_snapshot gives what a model does with a batch of events for each snapshot.
#
# A round has one kind of version, and a target for each combination of the other options.
use strict;
use warnings;

use Dlt::Events::Combinations qw(combinations);
use Dlt::Events::Model;
use Dlt::Events::Sql qw(array_of call column_definitions insert_rows values_of);
use Dlt::Events::Tracking qw(histories random_tracking without);
use Dlt::Node;
use Dlt::Property qw(check_property must_hold);
use Dlt::Random qw(between chance pick shuffled);
use Test::More;

my $STEPS = 12;

my @OPTIONS = combinations(
	history => [ histories() ],
	list => [qw(column_list except_column_list none)]);
my %EXPRESSIONS = (subquery => '(SELECT v FROM load)', column => 'v', aggregate => 'max(v)');

my $MUST_BE_REFUSED = <<~'SQL';
	CREATE OR REPLACE FUNCTION pg_temp.is_refused() RETURNS boolean LANGUAGE plpgsql AS $$
	BEGIN
	    PERFORM dlt.refresh('trial');
	    RETURN false;
	EXCEPTION WHEN object_not_in_prerequisite_state THEN
	    RETURN true;
	END $$;
	SELECT 'FAILED to refuse an older snapshot' WHERE NOT pg_temp.is_refused();
	SQL

sub make_target
{
	my ($trial, $name, $options) = @_;
	my @left_out =
	  $options->{list} eq 'none' ? () : ('c', grep { chance(0.5) } @{ $trial->{read} });
	my @kept = without($trial->{columns}, @left_out);
	my @values = without(\@kept, @{ $trial->{keys} });
	my $tracking = random_tracking($options->{history}, \@values, $trial->{read});
	my @arguments = (
		target => $name,
		source => pick('snapshot', 'SELECT * FROM snapshot WHERE id > 0'),
		keys => array_of(@{ $trial->{keys} }),
		@{ $tracking->{arguments} });

	push @arguments, column_list => array_of(@kept) if $options->{list} eq 'column_list';
	push @arguments, except_column_list => array_of(@left_out)
	  if $options->{list} eq 'except_column_list';
	return { %{$tracking}, name => $name, kept => \@kept, arguments => \@arguments };
}

sub define
{
	my ($trial, $version) = @_;
	my $expression = $trial->{kind} eq 'constant' ? $version : $EXPRESSIONS{ $trial->{kind} };
	my @version = defined $expression ? (version => $expression) : ();

	return join '',
	  map { call('apply_changes_from_snapshot', @{ $_->{arguments} }, @version) }
	  @{ $trial->{targets} };
}

sub key_of
{
	my ($trial, $row) = @_;

	return join ' ', map { $_ // 'null' } @{$row}{ @{ $trial->{keys} } };
}

# The next snapshot's rows.  Most values stay, so that versions last.
sub random_rows
{
	my ($trial, $version) = @_;

	for my $row (@{ $trial->{population} })
	{
		$row->{$_} = pick(1, 2, undef) for grep { chance(0.25) } qw(a b c);
		$row->{v} = $trial->{kind} eq 'aggregate' ? between(1, $version) : $version;
	}

	my @rows = map { +{ %{$_} } } shuffled(@{ $trial->{population} });
	my @present = grep { chance(0.75) } @rows;

	return chance(0.15) ? () : @present if !@{ $trial->{read} };

	# The version comes from the rows, so there must be one.
	@present = $rows[0] if !@present;
	$present[-1]{v} = $version;
	return @present;
}

sub events_of
{
	my ($trial, $version, @rows) = @_;
	my %present = map { (key_of($trial, $_) => $_) } @rows;

	return map {
		+{
			action => $present{$_} ? 'upsert' : 'delete',
			sequence => [$version],
			key => $_,
			values => $present{$_} }
	} map { key_of($trial, $_) } @{ $trial->{population} };
}

# A snapshot that was replaced, or gone back from, leaves no trace.
sub take
{
	my ($trial, $version, @rows) = @_;

	$trial->{events} = [
		(grep { $_->{sequence}[0] < $version } @{ $trial->{events} }),
		events_of($trial, $version, @rows) ];
	return;
}

sub expected_rows
{
	my ($trial, $target) = @_;

	return Dlt::Events::Model->new(%{$target}{qw(type tracked)})->apply(@{ $trial->{events} })->rows;
}

# Times are shown as the number of the refresh during which they fell.
sub check
{
	my ($trial, $target, $when) = @_;
	my @added = @{ $target->{added} };
	my @shown =
	  $trial->{kind} eq 'clock'
	  ? map { "(SELECT max(v) FROM load WHERE began <= $_)" } @added
	  : @added;
	my $list = join ', ', @{ $target->{kept} }, @shown;

	return must_hold(
		$trial->{kind} eq 'clock' ? "(SELECT $list FROM $target->{name})" : $target->{name},
		values_of([ @{ $target->{kept} }, @added ], expected_rows($trial, $target)), $when);
}

sub check_all
{
	my ($trial, $when) = @_;

	return join '', map { check($trial, $_, $when) } @{ $trial->{targets} };
}

sub load
{
	my ($trial, $version, @rows) = @_;

	return join '', pick("TRUNCATE snapshot;\n", "DELETE FROM snapshot;\n"),
	  insert_rows('snapshot', $trial->{columns}, @rows),
	  ($trial->{kind} eq 'clock' ? () : "DELETE FROM load;\n"),
	  "INSERT INTO load VALUES ($version, clock_timestamp());\n",
	  ($trial->{kind} eq 'constant' ? define($trial, $version) : ());
}

sub make_trial
{
	my ($kind) = @_;
	my @keys = @{ pick([qw(id)], [qw(id site)]) };
	my @read = $kind eq 'column' || $kind eq 'aggregate' ? 'v' : ();
	my $trial = {
		kind => $kind,
		keys => \@keys,
		read => \@read,
		columns => [ @keys, qw(a b c), @read ],
		population => [ combinations(id => [ 1 .. 3 ], site => @keys > 1 ? [ 'x', pick('y', undef) ] : ['x']) ],
		events => []
	};

	$trial->{targets} = [ map { make_target($trial, "target_$_", $OPTIONS[$_]) } keys @OPTIONS ];
	return $trial;
}

sub round
{
	my ($kind) = @_;
	my $trial = make_trial($kind);
	my ($before, $latest) = (0, 10);
	my $script = join '',
	  'CREATE TABLE snapshot (' . column_definitions(@{ $trial->{columns} }) . ");\n",
	  "CREATE TABLE load (v int, began timestamptz);\n", define($trial, $latest);
	my ($version, @rows);

	for my $step (1 .. $STEPS)
	{
		$version =
		  $latest + ($kind eq 'clock' || $step == 1 ? 1 : pick(-2, -1, 0, 0, 0, 1, 1, 2, 3));
		@rows = random_rows($trial, $version);
		$script .= load($trial, $version, @rows);
		$script .= $MUST_BE_REFUSED if $version < $latest;

		# Only the last snapshot's changes to untracked columns can be taken back.
		if ($version >= $latest || ($version > $before && chance(0.7)))
		{
			my $allows = $version < $latest || !@rows ? 'true' : 'false';

			take($trial, $version, @rows);
			$before = $latest if $version > $latest;
			$latest = $version;
			$script .= "SELECT FROM dlt.refresh('trial', allow_loss => $allows);\n";
		}
		$script .=
			"SELECT 'FAILED repeating step $step: ' || r::text FROM dlt.refresh('trial') r "
		  . "WHERE inserted + updated + deleted <> 0;\n"
		  if $version == $latest && chance(0.2);
		$script .= check_all($trial, "step $step, version $version");
	}

	# A full refresh forgets the last version too, so it takes even an older snapshot.
	$trial->{events} = [ events_of($trial, $version, @rows) ];
	return
		$script
	  . "SELECT FROM dlt.refresh('trial', full_refresh => true, allow_loss => true);\n"
	  . check_all($trial, 'after a full refresh');
}

my $node = Dlt::Node->launch('snapshots');

for my $kind (qw(constant subquery column aggregate clock))
{
	check_property($node, "version by $kind", 3, sub { round($kind) });
}

done_testing();
