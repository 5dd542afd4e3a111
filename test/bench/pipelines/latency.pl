# How long a commit takes to show in the third layer of a continuous pipeline.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled write_file);
use Bench::Continuous qw(start_pipeline stop_pipeline);
use Bench::Report qw(heading verdict number);
use Bench::Session;
use File::Temp;

my $commits = scaled(3_000);
my $db = Bench::Session->new;
my $script = File::Temp->new;

start_pipeline($db);
my $before = $db->query('SELECT count(*) FROM orders');

heading(<<~"TEXT");
	$commits commits of one row, 100 a second at random times, through a stream, apply_changes and a view.
	From the insert until a session that looks every millisecond sees it in the view.
	TEXT

write_file("$script", 'INSERT INTO orders DEFAULT VALUES');
my $watch = <<~"SQL";
	CREATE TEMP TABLE seen (id int, at timestamptz);
	SET statement_timeout = '5min';
	DO \$\$
	DECLARE
	    known int := $before;
	    visible int;
	BEGIN
	    WHILE known < $before + $commits LOOP
	        visible := (SELECT sum(count) FROM gold.stores);
	        INSERT INTO seen SELECT generate_series(known + 1, visible), clock_timestamp();
	        known := visible;
	        PERFORM pg_sleep(0.001);
	    END LOOP;
	END \$\$
	SQL
open my $pgbench, '-|', 'sh', '-c', "sleep 0.2; pgbench --no-vacuum --rate=100 --transactions=$commits --file=$script"
  or die "could not start pgbench: $!\n";
$db->query($watch);
my @summary = <$pgbench>;
close $pgbench or die "pgbench failed:\n@summary\n";

for my $row ([ 'median', 0.5, 25 ], [ '99th percentile', 0.99, 200 ])
{
	my ($label, $share, $target) = @$row;
	my $ms = $db->query(<<~"SQL");
		SELECT percentile_cont($share) WITHIN GROUP (ORDER BY 1000 * extract(epoch FROM s.at - o.at))
		FROM seen s JOIN orders o USING (id)
		SQL

	verdict($label, number($ms) . ' ms', "under $target ms", $ms < $target);
}
stop_pipeline($db);
