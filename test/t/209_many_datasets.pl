# More datasets in one transaction than the lock table holds: the error gives a setting that will do.

use strict;
use warnings FATAL => 'all';

use Dlt::Node;
use Test::More;

my $views = 200;
my $node = Dlt::Node->launch('many', 'max_connections = 10', 'autovacuum = off');

sub set_locks
{
	my ($setting) = @_;

	$node->append_conf('postgresql.conf', "max_locks_per_transaction = $setting");
	$node->restart;
	return;
}

sub follow_the_hint
{
	my ($statement, $name) = @_;

	set_locks(10);
	my (undef, undef, $messages) = $node->attempt($statement);
	my ($setting) = $messages =~ /Raise max_locks_per_transaction from 10 to at least (\d+)/;

	ok($setting, "$name: the hint has a value") or return diag($messages);
	set_locks($setting);
	return is($node->sql($statement), $views, "$name: it is enough");
}

my $script = join '',
  map { "CREATE MATERIALIZED VIEW v$_ AS SELECT store, count(*) + $_ AS n FROM sales GROUP BY store;" }
  1 .. $views;

$node->sql(q{CREATE TABLE sales AS SELECT 'north' AS store});
follow_the_hint("SELECT count(*) FROM dlt.deploy('$script') WHERE action = 'create'", 'deploy');
follow_the_hint(q{SELECT count(*) FROM dlt.refresh() WHERE method = 'full'}, 'refresh');

done_testing();
