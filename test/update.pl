# ALTER EXTENSION dlt UPDATE, with stored data and changes pending.  .ci/update runs this.
#
# DLT_SERVER is the root of the server on PATH, which has a release of dlt.  DLT_UPDATE is a root
# with the files of the version to update to.
use strict;
use warnings;

use Dlt::Estate;
use Dlt::Kafka;
use Dlt::Pipelines;
use PostgreSQL::Test::Utils;
use Test::More;

my $kafka = Dlt::Kafka->launch;
my $node = Dlt::Pipelines->launch('update', @Dlt::Estate::SETTINGS);
my $estate = Dlt::Estate->new($node, $kafka);
my $is_current = q{SELECT installed_version = default_version FROM pg_available_extensions WHERE name = 'dlt'};

# The definitions of the extension's objects, as lines.  Only pg_upgrade's kind of dump has them.
sub definitions
{
	my ($database) = @_;
	my ($dump, $errors) =
	  run_command([ 'pg_dump', '--schema-only', '--binary-upgrade', $node->connstr($database) ]);

	die "could not dump $database: $errors" if $errors ne '';
	$dump =~ s/^(?:--|\\|SELECT pg_catalog[.]binary_upgrade_(?:set_|create_empty_)).*\n//mg;
	$dump =~ s/^UPDATE pg_catalog[.]pg_class\n[^;]*;\n//mg;
	return [ grep { /\S/ } split /\n/, $dump ], [ split /\n/, $node->safe_psql($database, <<~'SQL') ];
		SELECT t::regclass::text, filter FROM pg_extension, unnest(extconfig, extcondition) c (t, filter)
		WHERE extname = 'dlt' ORDER BY 1
		SQL
}

$node->safe_psql('postgres', 'CREATE DATABASE updated; CREATE DATABASE fresh');
$node->safe_psql('updated', 'CREATE EXTENSION dlt');

$node->stop;
system_or_bail('cp', '--recursive', '--remove-destination', "$ENV{DLT_UPDATE}/.", $ENV{DLT_SERVER});
$node->start;

$estate->change($node);
pass('the new library captures changes before the update');
$node->fails(q{SELECT dlt.refresh('kept')}, qr/55000: .*HINT: .*ALTER EXTENSION/s, 'and refuses to refresh')
  if $node->sql($is_current) ne 't';

$node->safe_psql($_, 'ALTER EXTENSION dlt UPDATE') for qw(postgres updated);
is($node->sql($is_current), 't', 'the extension is updated');
$estate->check_moved($node);

$node->safe_psql('fresh', 'CREATE EXTENSION dlt');
is_deeply([ definitions('updated') ], [ definitions('fresh') ], 'its objects are those of a fresh install');

$node->safe_psql('updated', 'GRANT SELECT ON dlt_internal.event TO PUBLIC');
ok(!eq_array([ definitions('updated') ], [ definitions('fresh') ]), 'and even one grant would have shown');

done_testing();
