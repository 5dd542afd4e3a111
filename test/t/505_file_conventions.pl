# However files fall into refreshes, each gives the values that were meant, or is refused.
#
# DLT_SEED and DLT_ROUNDS steer the random files.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Random qw(chance pick shuffled);
use Dlt::Sql qw(define_stream);
use Dlt::Volume qw(read_files);
use PostgreSQL::Test::Utils;
use Test::More;

my $SCHEMA = 'id int, amount numeric, day date';

my $node = Dlt::Node->launch('conventions', 'fsync = off');
my $volume = Dlt::Volume->new($node);

# A row as it is meant and as it is written, and whether each of its two values shows its convention.
sub random_row
{
	my ($id, $has_comma, $has_day_first) = @_;
	my ($whole, $part) = (1 + int rand 99, 100 + int rand 900);
	my ($day, $month) = (chance(0.3) ? 13 + int rand 15 : 1 + int rand 6, 7 + int rand 6);
	my ($meant, $written) = @{ pick([ "$whole$part", "$whole,$part" ], [ ("$whole.$part") x 2 ],
			[ "$whole$part.5", "$whole,$part.5" ]) };

	$written =~ tr/.,/,./ if $has_comma;
	return {
		meant => sprintf('%d|%s|2026-%02d-%02d', $id, $meant, $month, $day),
		written => "$id;$written;" . ($has_day_first ? "$day/$month" : "$month/$day") . '/2026',
		shows => [ $meant =~ /[.]5$/ ? 1 : 0, $day > 12 ] };
}

sub rows_of
{
	return $node->sql("SELECT id, amount, day FROM $_[0] ORDER BY id");
}

my $first_seed = $ENV{DLT_SEED} || 1;

for my $seed ($first_seed .. $first_seed + ($ENV{DLT_ROUNDS} || 8) - 1)
{
	srand($seed * 2_654_435_761 % 2**32);
	my @convention = (chance(0.5), chance(0.5));
	my (@meant, @is_settled);

	$node->sql(define_stream("t$seed", 'SELECT * FROM STREAM ' . read_files($seed, schema => $SCHEMA)));
	for my $file (shuffled(1 .. 6))
	{
		my @rows = map { random_row($file * 10 + $_, @convention) } 1 .. 3;
		my @is_shown = map {
			my $column = $_;
			$is_settled[$column] || grep { $_->{shows}[$column] } @rows
		} 0, 1;
		my $outcome;

		$volume->put("$seed/$file.csv", join "\n", 'id;amount;day', (map { $_->{written} } @rows), '');
		$outcome = $volume->outcome("SELECT FROM dlt.refresh('t$seed')");
		if ($is_shown[0] && $is_shown[1])
		{
			@is_settled = @is_shown;
			push @meant, map { $_->{meant} } @rows;
			next;
		}
		like($outcome, qr/is ambiguous/, "seed $seed: file $file is refused before anything shows its convention");
		unlink $volume->place("$seed/$file.csv") or die $!;
	}
	is(rows_of("t$seed"), join("\n", sort @meant), "seed $seed: file by file");
	$node->sql("SELECT FROM dlt.refresh('t$seed', full_refresh => true)");
	is(rows_of("t$seed"), join("\n", sort @meant), "seed $seed: all at once, in another order");
}

subtest 'dump and restore' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

	$volume->put('moved/1.csv', "id;amount;day\n1;2,5;25/03/2026\n");
	$node->sql(define_stream('moved', 'SELECT * FROM STREAM ' . read_files('moved')));
	$node->refresh('moved');
	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", 'postgres' ], 'dump');
	$node->use_new_database('restored');
	$node->command_ok([ 'pg_restore', '--dbname=restored', $dump ], 'restore');
	$volume->put('moved/2.csv', "id,amount,day\n2,1.250,01/04/2026\n03,,\n");
	$node->sql("SET client_min_messages = error; SELECT FROM dlt.refresh('moved')");
	is( rows_of('moved'),
		"1|2.5|2026-03-25\n2|1250|2026-04-01\n||",
		'the conventions hold, and the columns are still known to be inferred');
};

done_testing();
