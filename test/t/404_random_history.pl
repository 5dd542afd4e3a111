# CHANGES(t), fed to apply_changes, mirrors t and keeps its history, whatever transactions do to it.
use strict;
use warnings;

use Dlt::Events::Sql qw(call);
use Dlt::Node;
use Dlt::Property qw(check_property must_hold transaction);
use Dlt::Random qw(between chance pick);
use Test::More;

my $KEYS = 6;
my $STEPS = 8;

my %SEQUENCES = (id => '_change_id', time => '_changed_at', both => '_changed_at, _change_id');
my @KINDS = sort keys %SEQUENCES;

sub change
{
	my ($key, $other) = map { between(1, $KEYS) } 1, 2;
	my $range = "BETWEEN $key AND $key + " . between(0, 3);
	my $value = pick(1, 2, 'NULL');
	my $insert = "INSERT INTO t SELECT i, $value FROM generate_series(1, $KEYS) i WHERE i $range "
	  . "ON CONFLICT DO NOTHING;\n";

	return "TRUNCATE t;\n" . pick('', $insert) if chance(0.08);
	return pick(
		($insert) x 3,
		"UPDATE t SET value = $value WHERE id $range;\n",
		"UPDATE t SET value = 3 - value WHERE id $range;\n",
		"DELETE FROM t WHERE id $range;\n",
		"UPDATE t SET id = $other WHERE id = $key AND $other NOT IN (SELECT id FROM t);\n",
		"WITH gone AS (DELETE FROM t WHERE id $range RETURNING id) "
		  . "INSERT INTO t SELECT id, $value FROM gone;\n");
}

# mirror_KIND is of type 1 and history_KIND of type 2; closed_KIND has the versions seen to end.
sub define
{
	my ($kind) = @_;
	my ($keys, $source) = @{
		pick(
			[ 'id', 'CHANGES(t)' ],
			[ 'id', 'SELECT * FROM CHANGES(t)' ],
			[ 'odd,id', 'SELECT nullif(id % 2, 0) AS odd, * FROM CHANGES(t)' ]) };
	my @arguments = (
		source => $source,
		keys => "{$keys}",
		sequence_by => $SEQUENCES{$kind},
		apply_as_deletes => q{_change_type = 'delete'},
		apply_as_truncates => q{_change_type = 'truncate'},
		chance(0.5) ? (column_list => "{$keys,value}") : ());

	return
		call('apply_changes', target => "mirror_$kind", @arguments)
	  . call('apply_changes', target => "history_$kind", @arguments, stored_as_scd_type => 2)
	  . "CREATE TABLE closed_$kind AS TABLE history_$kind;\n";
}

# Note what each key holds, or that it is absent, between transactions.
sub record_state
{
	return <<~"SQL";
		INSERT INTO states SELECT now(), i, t.id IS NOT NULL, value
		FROM generate_series(1, $KEYS) i LEFT JOIN t ON t.id = i;
		SQL
}

sub check_present
{
	my ($kind, $when) = @_;

	return must_hold("(SELECT id, value FROM mirror_$kind)", 'TABLE t', $when)
	  . must_hold("(SELECT id, value FROM history_$kind WHERE __end_at IS NULL)", 'TABLE t', $when);
}

# Only with several sequence expressions may a version be empty.
sub check_periods
{
	my ($kind, $when) = @_;
	my $too_early = $kind eq 'both' ? '<' : '<=';

	return <<~"SQL";
		SELECT 'FAILED $when: history_$kind: ends before it starts: ' || h::text
		FROM history_$kind h WHERE __end_at $too_early __start_at;
		SELECT 'FAILED $when: history_$kind: overlap: ' || a::text || b::text
		FROM history_$kind a JOIN history_$kind b USING (id)
		WHERE a.__start_at < b.__start_at AND (a.__end_at IS NULL OR a.__end_at > b.__start_at);
		SELECT 'FAILED $when: history_$kind: a closed version changed: ' || c::text
		FROM (TABLE closed_$kind EXCEPT TABLE history_$kind) c;
		INSERT INTO closed_$kind
		SELECT * FROM history_$kind WHERE __end_at IS NOT NULL EXCEPT TABLE closed_$kind;
		SQL
}

# A key's committed states are among its versions, in order.  Where versions have times, the
# history as of any moment between transactions is exactly what the table held.
sub check_past
{
	my ($kind, $when) = @_;
	my $in_order = <<~"SQL";
		SELECT format('FAILED $when: history_$kind: key %s has %s for %s', id, kept, wanted)
		FROM (SELECT id, '%' || string_agg(format('<%s>%%', value), '' ORDER BY at) AS wanted
		      FROM (SELECT *, lag(ROW(present, value)::text) OVER (PARTITION BY id ORDER BY at)
		            FROM states) s
		      WHERE present AND lag IS DISTINCT FROM ROW(present, value)::text GROUP BY id) w
		LEFT JOIN (SELECT id, string_agg(format('<%s>', value), '' ORDER BY __start_at) AS kept
		           FROM history_$kind GROUP BY id) k USING (id)
		WHERE (kept LIKE wanted) IS NOT TRUE;
		SQL
	my $as_of = "(SELECT at, id, value FROM (SELECT DISTINCT at FROM states) s JOIN history_$kind "
	  . 'ON __start_at <= at AND (__end_at IS NULL OR at < __end_at))';

	return $in_order if $kind eq 'id';
	return $in_order . must_hold($as_of, 'SELECT at, id, value FROM states WHERE present', $when);
}

sub refresh
{
	my ($when) = @_;

	return join '', "SELECT FROM dlt.refresh('trial');\n",
	  map { check_present($_, $when) . check_periods($_, $when) } @KINDS;
}

sub round
{
	my ($refresh_share) = @_;
	my $script = <<~"SQL";
		CREATE TABLE t (id int PRIMARY KEY, value int);
		CREATE TABLE states (at timestamptz, id int, present bool, value int);
		INSERT INTO t SELECT i, 1 FROM generate_series(1, $KEYS, 2) i;
		SQL

	# The history begins at the first refresh.
	$script .= join '', (map { define($_) } @KINDS), refresh('at first'), record_state();
	for my $step (1 .. $STEPS)
	{
		my $statement = sub { chance($refresh_share) ? refresh("within step $step") : change() };

		$script .= transaction($statement) . record_state() for 1 .. between(1, 4);
		$script .= join '', refresh("step $step"), map { check_past($_, "step $step") } @KINDS;
	}
	return $script;
}

my $node = Dlt::Node->launch('history');

check_property($node, 'refreshed between transactions', 12, sub { round(0) });
check_property($node, 'refreshed within them too', 8, sub { round(0.12) });

done_testing();
