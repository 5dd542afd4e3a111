# What administrators do, in random order, to a mixed pipeline with changes waiting and writers
# running.  After each operation, either it was refused and nothing changed, or every dataset equals
# its model or says that it does not.  No writer fails, and no policy is got around.
use strict;
use warnings;

use Dlt::Admin;
use Dlt::Admin::Oracle;
use Dlt::Pipelines;
use Test::More;

my $node = Dlt::Pipelines->launch_preloaded('administration', 'jit = off', 'max_worker_processes = 16', 'shared_buffers = 64MB');
my $admin = Dlt::Admin->new($node);

$admin->db->build;
my ($about_rows, $about_policy) = Dlt::Admin::Oracle::sabotage($admin->db);

like($about_rows, qr/team\.events: missing \(-1,0,0,lost\)/, 'a lost row would be found');
like($about_rows, qr/team\.events: extra \(-2,0,0,doubled\)/, 'a doubled row would be found');
like($about_policy, qr/a hidden row shows in app\.payroll/, 'an exposed row would be found');

$admin->run;
note $admin->db->commits, ' transactions of the writers';
cmp_ok($admin->db->commits, '>', 0, 'the writers were at work');
done_testing();
