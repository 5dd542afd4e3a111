# CHANGES(t), fed to apply_changes, reproduces t: also when keys change, and when triggers change
# other rows, so that changes are not captured in the order in which they were made.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Property qw(check_property must_hold transaction);
use Dlt::Random qw(between chance pick several);
use Test::More;

my $KEYS = 12;
my $STEPS = 8;

my %REACTIONS = (
	'INSERT OR UPDATE' => [
		'UPDATE t SET value = value + 100 WHERE id = NEW.id + 1',
		'UPDATE t SET value = value + 1000 WHERE id = NEW.id',
		'DELETE FROM t WHERE id = NEW.id + 2',
		"UPDATE t SET id = id + $KEYS WHERE id = NEW.id + 1 AND id + $KEYS NOT IN (SELECT id FROM t)"
	],
	'DELETE' => [
		'UPDATE t SET value = -value WHERE id = OLD.id - 1',
		'INSERT INTO t SELECT OLD.id, 0 WHERE OLD.id % 2 = 0 AND OLD.id NOT IN (SELECT id FROM t)' ]
);

# Triggers fire in order of name, so that of the capture trigger falls between these.
sub user_trigger
{
	my ($name) = @_;
	my $event = pick('INSERT OR UPDATE', 'INSERT OR UPDATE', 'DELETE');
	my $reaction = pick(@{ $REACTIONS{$event} });

	return <<~"SQL";
		CREATE FUNCTION $name() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN $reaction; RETURN NULL; END';
		CREATE TRIGGER $name AFTER $event ON t FOR EACH ROW
		    WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION $name();
		SQL
}

sub change
{
	my ($deferrable) = @_;
	my ($key, $other) = map { between(1, $KEYS) } 1, 2;
	my $range = "BETWEEN $key AND $key + " . between(0, 3);
	my $value = pick(1 .. 3, 'NULL');
	my $insert = "INSERT INTO t SELECT i, $value FROM generate_series(1, $KEYS) i "
	  . "WHERE i $range AND i NOT IN (SELECT id FROM t);\n";

	return pick(
		($insert) x 2,
		"UPDATE t SET value = $value WHERE id $range;\n",
		"UPDATE t SET value = value + 1 WHERE id $range;\n",
		"DELETE FROM t WHERE id $range;\n",
		"UPDATE t SET id = $other WHERE id = $key AND $other NOT IN (SELECT id FROM t);\n",
		"WITH gone AS (DELETE FROM t WHERE id $range RETURNING id) "
		  . "INSERT INTO t SELECT id, $value FROM gone;\n",
		$deferrable
		? (
			"UPDATE t SET id = $key + $other - id WHERE id IN ($key, $other);\n",
			"UPDATE t SET id = id + 1 WHERE id >= $key;\n")
		: ());
}

sub round
{
	my ($deferrable) = @_;
	my $table =
	  'CREATE TABLE t (id int PRIMARY KEY' . ($deferrable ? ' DEFERRABLE' : '') . ', value int)';
	my $script = chance(0.7) ? "$table;\n" : <<~"SQL";
		$table PARTITION BY RANGE (id);
		CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (MINVALUE) TO ($KEYS / 2);
		CREATE TABLE t_high PARTITION OF t DEFAULT;
		SQL
	my $kept = pick('id,value', 'id,value,_change_id');
	my $compare = sub {
		my ($when) = @_;

		return "SELECT FROM dlt.refresh('trial');\n"
		  . must_hold('(SELECT id, value FROM mirror)', 'TABLE t', $when);
	};

	$script .= <<~"SQL";
		INSERT INTO t SELECT i, 0 FROM generate_series(1, $KEYS, 2) i;
		SELECT FROM dlt.apply_changes('mirror', 'SELECT * FROM CHANGES(t)', keys => '{id}',
		    sequence_by => '_change_id', apply_as_deletes => '_change_type = ''delete''',
		    column_list => '{$kept}');
		SQL
	$script .= user_trigger($_) for grep { chance(0.7) } qw(a_reaction z_reaction);

	for my $step (1 .. $STEPS)
	{
		my $statement =
		  sub { chance(0.05) ? $compare->("within step $step") : change($deferrable) };

		$script .= join '', several(1, 3, sub { transaction($statement) });
		$script .= $compare->("step $step");
	}
	return $script;
}

my $node = Dlt::Node->launch('changes');

check_property($node, 'immediate key', 30, sub { round(0) });
check_property($node, 'deferrable key', 10, sub { round(1) });

done_testing();
