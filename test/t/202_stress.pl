# Several writers, with aborts, savepoints and large transactions, against a fast and a slow
# reader, while more readers are defined.
use strict;
use warnings;

use Dlt::Transfers;
use Dlt::Node;
use Dlt::Sql qw(define_stream define_view);
use Test::More;

my $node = Dlt::Node->launch('stress');
my $transfers = Dlt::Transfers->new($node);
my $overdrawn = 'SELECT id, balance FROM accounts WHERE balance < 0';

$transfers->start;
for my $round (1 .. 3)
{
	$transfers->run_for(30, 3);
	$node->sql(define_stream("late.entries_$round", 'SELECT account, amount FROM STREAM(entries)')
		  . define_view("late.overdrawn_$round", $overdrawn));
	$node->refresh('late');
}
$transfers->run_for(30, 3);
$transfers->stop;

$transfers->check('after the load');
for my $round (1 .. 3)
{
	$node->holds(
		"late.entries_$round",
		'SELECT account, amount FROM entries',
		"stream $round, defined under load, has each row once");
	$node->holds("late.overdrawn_$round", $overdrawn,
		"view $round, defined under load, equals its query");
}

done_testing();
