# Expiring 1% of a streaming table, against a full refresh of it.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;

my $rows = scaled(1_000_000);
my $db = Bench::Session->new;

# The rows are spread over 100 days.
$db->query(<<~"SQL");
	CREATE TABLE source AS
	SELECT i AS id, now() - (i - 0.5) * interval '100 days' / $rows AS at, i % 1000 AS shop, md5(i::text) AS note
	FROM generate_series($rows, 1, -1) i;
	SELECT dlt.create_streaming_table('events', 'SELECT * FROM STREAM(source)');
	SELECT dlt.set_retention('events', 'at', '200 days');
	SELECT dlt.refresh('events')
	SQL

sub refresh_ms
{
	my ($keep, $arguments) = @_;

	$db->query("SELECT dlt.set_retention('events', 'at', '$keep')");
	$db->query('VACUUM ANALYZE events');
	$db->query('CHECKPOINT');
	return elapsed_ms(sub { $db->query("SELECT dlt.refresh('events'$arguments)") });
}

heading(<<~"TEXT");
	Expiring 1% of $rows rows, through an index on their time.
	Baseline: a full refresh of the table.
	TEXT

my $ms = interleave(
	full => sub { refresh_ms('200 days', ', full_refresh => true') },
	expiry => sub {
		refresh_ms('200 days', ', full_refresh => true');
		my $elapsed = refresh_ms('99 days', '');

		$db->query('SELECT count(*) FROM events') <= $rows * 0.99 or die "too few rows expired\n";
		return $elapsed;
	});

report('expiry', samples => $ms->{expiry}, baseline => $ms->{full}, unit => 'ms', ratio_at_most => 0.05);
