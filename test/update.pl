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

# Write the definitions of the extension's objects to a file.  Only pg_upgrade's kind of dump has them.
sub save_definitions
{
	my ($database, $file) = @_;
	my ($dump, $errors) =
	  run_command([ 'pg_dump', '--schema-only', '--binary-upgrade', $node->connstr($database) ]);

	die "could not dump $database: $errors" if $errors ne '';
	$dump =~ s/^(?:--|\\|SELECT pg_catalog[.]binary_upgrade_(?:set_|create_empty_)).*\n//mg;
	$dump =~ s/^UPDATE pg_catalog[.]pg_class\n[^;]*;\n//mg;
	append_to_file($file, $dump =~ s/^\s*\n//mgr . "\n" . $node->safe_psql($database, <<~'SQL') . "\n");
		SELECT t::regclass::text, filter FROM pg_extension, unnest(extconfig, extcondition) c (t, filter)
		WHERE extname = 'dlt' ORDER BY 1
		SQL
	return;
}

sub difference_from_fresh
{
	my $folder = PostgreSQL::Test::Utils::tempdir();

	save_definitions($_, "$folder/$_") for qw(updated fresh);
	return join '', run_command([ 'diff', '--unified=2', "$folder/updated", "$folder/fresh" ]);
}

# The extension's C functions, as a hash from each one's declaration to a call of it.  Those that only
# the server can call have none.
sub functions
{
	my ($database) = @_;

	return map { split /[|]/, $_, 2 } split /\n/, $node->safe_psql($database, <<~'SQL');
		SELECT format('%s %s(%s) %s', prosrc, p.oid::regproc, pg_get_function_arguments(p.oid),
		              concat(pg_get_function_result(p.oid), CASE WHEN proisstrict THEN ' STRICT' END)),
		       CASE WHEN prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
		            THEN format('SELECT %s(%s)', p.oid::regproc, arguments) END
		FROM pg_proc p, LATERAL (
		    SELECT string_agg(CASE WHEN t.oid = 'record'::regtype THEN 'ROW(1)'
		                           WHEN t.typtype = 'p' AND t.oid <> 'cstring'::regtype THEN '1'
		                           WHEN t.typcategory = 'A' THEN format('%L::%s', '{1}', t.oid::regtype)
		                           ELSE format('%L::%s', '1', t.oid::regtype) END, ', ' ORDER BY n)
		    FROM unnest(proargtypes) WITH ORDINALITY a (type, n) JOIN pg_type t ON t.oid = a.type) a (arguments)
		WHERE probin = '$libdir/dlt'
		SQL
}

# Assert that the library trusts no declaration that has changed, in a database that is yet to be
# updated.  A function that the library no longer has is refused by the server.
sub check_refusals
{
	my ($database) = @_;
	my %released = functions($database);
	my %present = functions('fresh');
	my $refusal = qr/ERROR:  (?:55000: extension dlt is at version|42883: could not find function)/;

	$node->use_database($database);
	for my $declaration (sort keys %released)
	{
		my $call = $released{$declaration};

		if ($declaration =~ /^\w+ dlt_internal[.]/ && exists $present{$declaration})
		{
			isnt(($node->attempt($call))[0], 2, "in $database, the connection outlives $call") if $call;
		}
		elsif (ok($call, "in $database, there is a way to refuse $declaration"))
		{
			$node->fails($call, $refusal, "in $database, $call is refused");
		}
	}
	for my $view (split /\n/, $node->sql(q{SELECT viewname FROM pg_views WHERE schemaname = 'dlt'}))
	{
		my (undef, undef, $messages) = $node->attempt("\\set VERBOSITY verbose\nTABLE dlt.$view");

		like($messages, qr/\A\z|$refusal/, "in $database, dlt.$view is read or refused");
	}
	return;
}

$node->safe_psql('postgres', 'CREATE DATABASE updated; CREATE DATABASE fresh');
$node->safe_psql('updated', 'CREATE EXTENSION dlt');

$node->stop;
system_or_bail('cp', '--recursive', '--remove-destination', "$ENV{DLT_UPDATE}/.", $ENV{DLT_SERVER});
$node->start;

$estate->change($node);
pass('the new library captures changes before the update');
$node->safe_psql('fresh', 'CREATE EXTENSION dlt');
if ($node->sql($is_current) ne 't')
{
	check_refusals($_) for qw(updated postgres);
	$node->command_like([ 'pg_dump', 'postgres' ], qr/^COPY dlt_internal[.]dataset /m, 'a backup can still be made');
}

$node->safe_psql($_, 'ALTER EXTENSION dlt UPDATE') for qw(postgres updated);
is($node->sql($is_current), 't', 'the extension is updated');
$estate->check_moved($node);

is(difference_from_fresh(), '', 'its objects are those of a fresh install');

$node->safe_psql('updated', 'GRANT SELECT ON dlt_internal.event TO PUBLIC');
like(difference_from_fresh(), qr/^-GRANT SELECT .* TO PUBLIC/m, 'and even one grant would have shown');

done_testing();
