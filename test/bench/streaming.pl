# A streaming table with three expectations, against the statement that it replaces.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled sales_rows interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;

my $rows = scaled(1_000_000);
my %rules = (
	has_quantity => 'quantity > 0',
	has_price => 'price > 0',
	has_customer => 'customer_id IS NOT NULL');
my $all_rules = join ' AND ', sort values %rules;
my $db = Bench::Session->new;

$db->query('CREATE TABLE new_rows AS ' . sales_rows($rows));
my $valid_rows = $db->query("SELECT count(*) FROM new_rows WHERE $all_rules");

sub fill_source
{
	$db->query('INSERT INTO run.source TABLE new_rows; VACUUM ANALYZE run.source');
	return;
}

sub define_target
{
	$db->query("SELECT dlt.create_streaming_table('run.target', 'SELECT * FROM STREAM(run.source)')");
	$db->query("SELECT dlt.expect_or_drop('run.target', '$_', '$rules{$_}')") for sort keys %rules;
	return;
}

sub refresh_target
{
	$db->query("SELECT dlt.refresh('run.target')");
	return;
}

# Time $load, which fills run.target, after $prepare has had a new, empty run.source.
sub load_ms
{
	my ($prepare, $load) = @_;

	$db->query('CREATE SCHEMA run; CREATE TABLE run.source (LIKE new_rows)');
	$prepare->();
	$db->query('CHECKPOINT');
	my $ms = elapsed_ms($load);

	$db->query('SELECT count(*) FROM run.target') == $valid_rows or die "wrong number of rows\n";
	$db->query('DROP SCHEMA run CASCADE');
	return $ms;
}

heading(<<~"TEXT");
	Streaming $rows rows through three expect_or_drop rules, which $valid_rows pass.
	Baseline: INSERT ... SELECT ... WHERE with the same conditions.
	TEXT

my $ms = interleave(
	insert => sub {
		load_ms(
			sub { fill_source(); $db->query('CREATE TABLE run.target (LIKE new_rows)') },
			sub { $db->query("INSERT INTO run.target SELECT * FROM run.source WHERE $all_rules") });
	},
	'first build' => sub {
		load_ms(sub { fill_source(); define_target() }, \&refresh_target);
	},
	'from the change log' => sub {
		load_ms(sub { define_target(); refresh_target(); fill_source() }, \&refresh_target);
	});

for my $label ('first build', 'from the change log')
{
	report(
		$label,
		samples => $ms->{$label},
		baseline => $ms->{insert},
		unit => 'ms',
		ratio_at_most => 1);
}
