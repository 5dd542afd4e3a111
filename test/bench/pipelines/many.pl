# An update of many datasets, none of which has anything to do.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;

my $chains = scaled(1_000) / 4;
my $db = Bench::Session->new;

sub update_ms
{
	return elapsed_ms(
		sub {
			my $update = $db->query(q{SELECT dlt.start('many')});

			$db->query("SELECT dlt.wait($update)") eq 'completed' or die "the update failed\n";
		});
}

sub first_update_ms
{
	$db->query('SELECT pg_sleep(0.1)')
	  while $db->query(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'dlt%'}) > 0;
	return update_ms();
}

$db->query('SET client_min_messages = error');
$db->query(<<~"SQL") for 1 .. $chains;
	CREATE TABLE source_$_ AS SELECT i AS id, i % 10 AS part FROM generate_series(1, 100) i;
	SELECT dlt.create_streaming_table('many.raw_$_', 'SELECT * FROM STREAM(public.source_$_)');
	SELECT dlt.apply_changes('many.latest_$_', 'many.raw_$_', '{id}', 'part');
	SELECT dlt.create_materialized_view('many.some_$_', 'SELECT * FROM many.latest_$_ WHERE part > 2');
	SELECT dlt.create_materialized_view('many.sums_$_', 'SELECT part, sum(id) FROM many.some_$_ GROUP BY 1')
	SQL
update_ms();
$db->query('VACUUM ANALYZE');

heading(<<~"TEXT");
	From dlt.start until dlt.wait returns, for $chains chains of four datasets with nothing changed.
	Baseline: dlt.refresh of them, in a session that has their plans.
	TEXT

my $ms = interleave(
	refresh => sub { elapsed_ms(sub { $db->refresh('many', 'none') }) },
	new => \&first_update_ms,
	warm => sub { update_ms(); update_ms() });

report('with new workers', samples => $ms->{new}, baseline => $ms->{refresh}, unit => 'ms', under => 1000);
report('just after another update', samples => $ms->{warm}, baseline => $ms->{refresh}, unit => 'ms', under => 1000);
