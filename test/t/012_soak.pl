# Files, Kafka, writers, DDL and pipelines all at once, under every kind of fault: no row is lost or
# doubled, and every view equals its query.  "make soak" runs this for long enough to judge memory.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Soak;
use Test::More;

my $say = $ENV{DLT_MINUTES} ? \&diag : \&note;
my $soak = Dlt::Soak->new(
	kafka => Dlt::Kafka->spawn,
	minutes => $ENV{DLT_MINUTES} || 0.4,
	seed => $ENV{DLT_SEED} || 1,
	say => $say);

if (ok(eval { $soak->run; 1 }, 'every check passes, and the server logs only what the faults explain'))
{
	is($soak->oracle->sabotage, "missing 1|message 1\nextra 2|message 2", 'a lost row and a doubled one would be found');
}
else
{
	diag $@;
	diag $soak->situation;
}

SKIP:
{
	skip 'memory is judged only in a long run without sanitizers', 1 if !$soak->gauges->can_judge;
	is(join("\n", $soak->gauges->complaints), '', 'memory, logs and state stay flat');
}

$say->($soak->summary);
done_testing();
