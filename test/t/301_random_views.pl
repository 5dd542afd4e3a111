# Random views under random changes equal their queries, and are maintained incrementally.
#
# Dlt::Random::Campaign lists the variables that steer it.  For a long run, raise TEST_TIMEOUT too.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Random::Campaign qw(check_random_views);
use Test::More;

my $node = Dlt::Node->launch(
	'views',
	'fsync = off',
	'restart_after_crash = on',
	'autovacuum_naptime = 5s',
	'max_parallel_workers_per_gather = 1',
	'max_locks_per_transaction = 512',
	"temp_file_limit = '1GB'");

check_random_views($node->connstr('postgres'), $PostgreSQL::Test::Utils::log_path);

done_testing();
