# A pipeline that is dumped with changes pending carries on in another cluster.
use strict;
use warnings;

use Dlt::Node;
use Dlt::TableState;
use PostgreSQL::Test::Utils;
use Test::More;

my $folder = PostgreSQL::Test::Utils::tempdir;
my $origin = Dlt::Node->launch('origin');
my $copy = Dlt::Node->create('copy');

$copy->start;
Dlt::TableState->create_owner($_) for $origin, $copy;

my $table_state = Dlt::TableState->new($origin, 'shop');
cmp_ok($origin->logged_batches, '>', 0, 'changes are pending');

$origin->command_ok([ 'pg_dump', "--file=$folder/plain", 'postgres' ], 'plain dump');
$origin->command_ok([ 'pg_dump', '--format=custom', "--file=$folder/custom", 'postgres' ],
	'custom dump');

my %restores = (
	plain => [ 'psql', '-X', '--set=ON_ERROR_STOP=1', "--file=$folder/plain" ],
	atomic => [ 'pg_restore', '--single-transaction', "$folder/custom" ]);

for my $name (sort keys %restores)
{
	subtest "$name restore" => sub {
		my ($program, @arguments) = @{ $restores{$name} };

		$copy->use_new_database($name);
		$copy->command_checks_all([ $program, "--dbname=$name", @arguments ],
			0, [], [qr/\A\z/], $program);
		is($copy->logged_batches, $origin->logged_batches, 'restored rows are not captured as new');

		$table_state->check_moved($copy);
		is($copy->logged_batches, 0, 'the logs end empty');

		$copy->sql('DROP SCHEMA shop CASCADE');
		is($copy->footprint, '', 'dropping the restored datasets leaves nothing');
	};
}

done_testing();
