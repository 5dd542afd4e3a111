# A year of a shop's invoices, read from its 305 files, equals what COPY makes of them.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Volume;
use PostgreSQL::Test::Utils;
use Test::More;

my $archive = ($ENV{DLT_SHARED} // '') . '/data/online-retail.tar.xz';
plan skip_all => 'DLT_SHARED does not name a folder with the Online Retail data'
  if !$ENV{DLT_SHARED} || !-f $archive;

my $node = Dlt::Node->launch('retail_files', 'fsync = off', "work_mem = '128MB'");
my $volume = Dlt::Volume->new($node);
my $folder = $volume->place('online-retail');

system_or_bail('tar', '-xJf', $archive, '-C', $volume->place('.'));
my @days = sort grep { /[.]csv$/ } slurp_dir($folder);
is(scalar @days, 305, 'the data has 305 days');

# No value has a line break, so a row's line follows from its place in its file.
$node->sql(<<~'SQL' . join '', map { <<~"SQL" } @days);
	CREATE UNLOGGED TABLE copied (
	    invoiceno text, stockcode text, description text, quantity bigint, invoicedate timestamp,
	    unitprice numeric, customerid numeric, country text,
	    _file text DEFAULT current_setting('test.file'), _line serial);
	SQL
	SET test.file = 'landing/online-retail/$_';
	ALTER SEQUENCE copied__line_seq RESTART 2;
	COPY copied (invoiceno, stockcode, description, quantity, invoicedate, unitprice, customerid, country)
	FROM '$folder/$_' (FORMAT csv, HEADER);
	SQL

sub check_loaded
{
	my ($types) = @_;

	is($node->sql(<<~'SQL'), $types, 'types');
		SELECT string_agg(atttypid::regtype::text, ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = 'loaded'::regclass AND attnum BETWEEN 1 AND 8
		SQL
	is($node->sql(<<~'SQL'), '', "the rows are COPY's, and nothing is rescued");
		SELECT l, c FROM loaded l FULL JOIN copied c USING (_file, _line)
		WHERE (l.invoiceno, l.stockcode, l.description, l.quantity, l.invoicedate, l.unitprice,
		       l.customerid, l.country, l._rescued_data) IS DISTINCT FROM
		      (c.invoiceno, c.stockcode, c.description, c.quantity, c.invoicedate, c.unitprice,
		       c.customerid, c.country, NULL)
		LIMIT 10
		SQL
	is($node->sql(<<~'SQL'), '541909|10624|2517|135080', 'lines, and those with each fault');
		SELECT count(*), count(*) FILTER (WHERE quantity <= 0), count(*) FILTER (WHERE unitprice <= 0),
		       count(*) - count(customerid)
		FROM loaded
		SQL
	is($node->sql(<<~'SQL'), '530104|10666684.544|1554|3922', 'figures of the valid lines');
		WITH valid AS NOT MATERIALIZED (SELECT * FROM loaded WHERE quantity > 0 AND unitprice > 0)
		SELECT count(*), sum(quantity * unitprice),
		       (SELECT count(*) FROM (SELECT DISTINCT country, invoicedate::date FROM valid) d),
		       (SELECT count(*) FROM (SELECT DISTINCT stockcode FROM valid) d)
		FROM valid
		SQL
	$node->refresh('loaded');
	is( $node->sql('SELECT count(*), sum(rows), (SELECT count(*) FROM loaded) FROM dlt.files'),
		'305|541909|541909',
		'each file is recorded, and is not loaded again');
	return;
}

subtest 'inferred' => sub {
	$node->sql($volume->loading('online-retail/*.csv'));
	check_loaded('text, text, text, bigint, timestamp without time zone, numeric, numeric, text');
};

subtest 'with a schema' => sub {
	$node->sql($volume->loading('online-retail/*.csv', schema => <<~'SQL'));
		InvoiceNo text, StockCode text, Description text, Quantity integer, InvoiceDate timestamp,
		UnitPrice numeric(10, 3), CustomerID integer, Country text
		SQL
	check_loaded('text, text, text, integer, timestamp without time zone, numeric, integer, text');
};

done_testing();
