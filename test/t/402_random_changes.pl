# CHANGES(t), fed to apply_changes, reproduces t: by any unique key and through any filter, also when
# keys change, and when triggers change other rows, so that changes are not captured in the order in
# which they were made.
use strict;
use warnings;

use Dlt::Events::Sql qw(call);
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
		    sequence_by => '_change_id', column_list => '{$kept}');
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

# Each of these tables is unique by id and by code, whether or not it says so.
my @TABLES = (
	'(id int PRIMARY KEY DEFERRABLE, code int UNIQUE DEFERRABLE, value int, version int)',
	'(id int, code int UNIQUE DEFERRABLE, value int, version int)',
	'(id int, code int, value int, version int)',
	'(id int, code int, value int, version int, PRIMARY KEY (id, version) DEFERRABLE) '
	  . 'PARTITION BY HASH (version)');

my @FILTERS = (
	'true', 'value > 1',
	'value IS NULL OR id % 2 = 0',
	'code % 3 <> 0 AND value < 3',
	'value IN (SELECT value FROM allowed)',
	'now() IS NOT NULL AND value <> 2');

# Queries that give k, id, value and version, with ROWS for the table, and their keys.
my @SHAPES = (
	[ 'SELECT KEY AS k, id, value, version FROM ROWS r WHERE FILTER', '{k}' ],
	[ 'SELECT KEY AS k, id, value, version FROM ROWS r WHERE FILTER', '{value,k}' ],
	[ 'SELECT * FROM (SELECT KEY AS k, id, value, version FROM ROWS r WHERE FILTER) s', '{k}' ],
	[   'WITH w AS (SELECT * FROM ROWS r) SELECT KEY AS k, id, value, version FROM w WHERE FILTER',
		'{k}' ],
	[   'SELECT KEY AS k, id, value, version FROM ROWS r JOIN allowed USING (value) WHERE FILTER',
		'{k}' ],
	[   'SELECT KEY AS k, id, a.value, version FROM (SELECT * FROM ROWS r WHERE FILTER) s '
		  . 'LEFT JOIN allowed a ON a.value = s.value',
		'{k}' ],
	[   'SELECT KEY AS k, id, value, version FROM ROWS r WHERE (FILTER) AND id % 2 = 0 UNION ALL '
		  . 'SELECT KEY, id, -value, version FROM ROWS r WHERE value = 1 AND id % 2 = 1',
		'{k}' ],
	[   'SELECT KEY AS k, id, value, version FROM ROWS r WHERE FILTER UNION ALL '
		  . 'SELECT KEY, id, value, version FROM OTHER r',
		'{k}' ],
	[   'SELECT KEY AS k, id, n AS value, version FROM ROWS r, generate_series(1, value) n',
		'{k,value}' ]);

sub mirrored_change
{
	my ($id, $other) = map { between(1, $KEYS) } 1, 2;
	my $range = "BETWEEN $id AND $id + " . between(0, 3);
	my $value = pick(1 .. 3, 'NULL');
	my $update = "UPDATE t SET version = nextval('counter'),";
	my ($from, $to) = @{ pick([qw(t u)], [qw(u t)]) };
	my $insert = <<~"SQL";
		INSERT INTO t SELECT i, 20 + nextval('counter'), $value, nextval('counter')
		FROM generate_series(1, $KEYS) i WHERE i $range AND i NOT IN (SELECT id FROM both_tables);
		SQL

	return 'TRUNCATE ' . pick('t', 't', 'u') . ";\n" . pick('', $insert) if chance(0.05);
	return pick(
		($insert) x 3,
		("$update value = $value WHERE id $range;\n") x 2,
		"DELETE FROM t WHERE id $range;\n",
		"$update code = 20 + nextval('counter') WHERE id $range;\n",
		"$update id = $other WHERE id = $id AND $other NOT IN (SELECT id FROM both_tables);\n",
		"$update id = $id + $other - id WHERE id IN ($id, $other) "
		  . "AND NOT EXISTS (SELECT FROM u WHERE id IN ($id, $other));\n",
		"WITH gone AS (DELETE FROM $from WHERE id $range RETURNING *) "
		  . "INSERT INTO $to SELECT id, code, $value, nextval('counter') FROM gone;\n",

		# Two rows exchange their codes, one statement at a time.
		<<~"SQL");
			SET CONSTRAINTS ALL DEFERRED;
			SELECT coalesce(sum(code), 0) AS codes, count(*) = 2 AS has_both FROM t WHERE id IN ($id, $other) \\gset
			$update code = :codes - code WHERE id = $id AND :'has_both';
			$update code = :codes - code WHERE id = $other AND :'has_both';
			SET CONSTRAINTS ALL IMMEDIATE;
			SQL
}

# Returns the SQL that defines a random mirror, and a function for the SQL that checks it.
sub random_mirror
{
	my ($name) = @_;
	my ($query, $keys) = @{ pick(@SHAPES) };
	my $key = pick('id', 'code', q{'k' || code}, 'id * 2');
	my $filter = pick(@FILTERS);
	my $type = pick(1, 2);
	my @options = @{ pick([], [], [ sequence_by => 'version' ], [ sequence_by => '_change_id' ]) };
	my $current = $type == 2 ? 'WHERE __end_at IS NULL' : '';

	# Rows that pass between two tables have no common order but that of the stream.
	@options = () if $query =~ /OTHER/ && @options && $options[1] eq 'version';
	$query =~ s/KEY/$key/g;
	$query =~ s/FILTER/$filter/g;
	my $source = $query =~ s/ROWS/CHANGES(t)/gr =~ s/OTHER/CHANGES(u)/r;
	my $plain = $query =~ s/ROWS/t/gr =~ s/OTHER/u/r;

	if (@options && $options[1] eq '_change_id')
	{
		$source =~ s/version FROM/version, _change_type, _change_id FROM/g;
		push @options, apply_as_deletes => q{_change_type = 'delete'} if chance(0.5);
	}
	return (
		call(
			'apply_changes',
			target => $name,
			source => $source,
			keys => $keys,
			stored_as_scd_type => $type,
			@options),
		sub { must_hold("(SELECT k, id, value, version FROM $name $current)", $plain, @_) });
}

sub mirror_round
{
	my $table = pick(@TABLES);
	my $script = "CREATE SEQUENCE counter;\nCREATE TABLE t $table;\n";
	my @checks;

	$script .= "CREATE TABLE t_$_ PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER $_);\n"
	  for $table =~ /PARTITION/ ? (0, 1) : ();
	$script .= <<~"SQL";
		CREATE TABLE u (LIKE t);
		CREATE VIEW both_tables AS TABLE t UNION ALL TABLE u;
		CREATE TABLE allowed AS SELECT generate_series(1, 2) AS value;
		INSERT INTO t SELECT i, i, 1, 0 FROM generate_series(1, $KEYS, 2) i;
		SQL
	for my $number (1 .. 4)
	{
		my ($definition, $check) = random_mirror("mirror_$number");

		$script .= $definition;
		push @checks, $check;
	}
	for my $step (0 .. $STEPS)
	{
		$script .= join '', several(1, 3, sub { transaction(\&mirrored_change) }) if $step > 0;
		$script .= join '', "SELECT FROM dlt.refresh('trial');\n", map { $_->("step $step") } @checks;
	}
	return $script;
}

my $node = Dlt::Node->launch('changes');

check_property($node, 'immediate key', 15, sub { round(0) });
check_property($node, 'deferrable key', 8, sub { round(1) });
check_property($node, 'random mirrors', 16, \&mirror_round);

done_testing();
