# A pipeline with changes pending carries on after pg_upgrade.
use strict;
use warnings;

use Cwd qw(getcwd);
use Dlt::Node;
use Dlt::Shop;
use File::Spec;
use List::Util qw(first);
use Test::More;

my $old = Dlt::Node->launch('old');
my $new = Dlt::Node->create('new');

Dlt::Shop->create_owner($old);
my $shop = Dlt::Shop->new($old, 'shop');
my $pending = $old->logged_batches;
$old->stop;

my $programs = first { -x "$_/pg_upgrade" } File::Spec->path;
my @command = (
	'pg_upgrade',
	'--no-sync',
	"--old-bindir=$programs",
	"--new-bindir=$programs",
	'--old-datadir=' . File::Spec->rel2abs($old->data_dir),
	'--new-datadir=' . File::Spec->rel2abs($new->data_dir),
	'--old-port=' . $old->port,
	'--new-port=' . $new->port,
	'--socketdir=' . $new->host);

# pg_upgrade leaves scripts in its working directory.
my $home = getcwd;
chdir $new->basedir or die "could not enter the new cluster's folder: $!";
$new->command_ok(\@command, 'pg_upgrade');
chdir $home or die "could not return to $home: $!";

$new->start;
is($new->logged_batches, $pending, 'the pending changes came along');
$shop->check_moved($new);
is($new->logged_batches, 0, 'the logs end empty');

$new->sql('DROP SCHEMA shop CASCADE');
is($new->footprint, '', 'dropping the upgraded datasets leaves nothing');

done_testing();
