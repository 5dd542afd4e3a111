# Dumps that leave things out: the schemas of one pipeline, or all data.
use strict;
use warnings;

use Dlt::Node;
use Dlt::TableState;
use PostgreSQL::Test::Utils;
use Test::More;

my $folder = PostgreSQL::Test::Utils::tempdir;
my $node = Dlt::Node->launch('partial');

Dlt::TableState->create_owner($node);
my ($omitted, $kept) = map { Dlt::TableState->new($node, $_) } qw(omitted kept);

# Dump the original database with some options, and restore it as a new current database.
sub copy_database
{
	my ($name, @options) = @_;

	$node->command_ok([ 'pg_dump', "--file=$folder/$name", @options, 'postgres' ],
		"pg_dump @options");
	$node->use_new_database($name);

	my (undef, undef, $messages) = $node->attempt(slurp_file("$folder/$name"), on_error_stop => 0);
	return $messages;
}

subtest 'without one pipeline' => sub {
	# Internal objects that name the missing tables cannot be restored, as with any view on them.
	my $messages = copy_database('one_shop', map { "--exclude-schema=$_" } $omitted->schemas);

	unlike(
		$messages,
		qr/COPY (dataset|flow|expectation|source|reader|quarantine|update|event),/,
		'the catalog is restored');
	is($node->sql('SELECT DISTINCT pipeline FROM dlt.datasets'), 'kept',
		'only the other is listed');
	$kept->check_moved($node);
	is_deeply([ grep { !/^kept[.]/ } keys %{ $node->refresh('*') } ],
		[], 'a refresh of all passes it over');

	$node->sql('GRANT CREATE ON DATABASE one_shop TO PUBLIC');
	$omitted->run($node, $omitted->sources . $omitted->datasets . $omitted->changes(1));
	$node->refresh('omitted');
	is($node->sql('SELECT count(*) FROM omitted.orders'), 28, 'it can be defined again');
};

subtest 'without data' => sub {
	is(copy_database('no_data', '--schema-only'), '', 'the restore is clean');

	$kept->run($node, $kept->changes(1) . $kept->changes(2) . 'TRUNCATE kept_raw.stock');
	is($node->sql('SELECT count(*) FROM kept_raw.orders'), 60, 'the sources take writes');
	is($node->logged_batches, 0, 'nothing is logged, since nothing reads them');
};

done_testing();
