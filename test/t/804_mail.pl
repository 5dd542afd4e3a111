# Mail about failures, through a relay that the test plays itself.
use strict;
use warnings;

use Dlt::Pipelines;
use Encode qw(decode encode);
use IO::Socket::INET;
use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;

my $relay = IO::Socket::INET->new(
	LocalAddr => '127.0.0.1',
	Listen => 5,
	Timeout => $PostgreSQL::Test::Utils::timeout_default) or die "could not listen: $!";
my $address = '127.0.0.1:' . $relay->sockport;
my $node = Dlt::Pipelines->launch_preloaded('mail', "dlt.smtp_url = 'smtp://$address'");
my $name = "caf\xc3\xa9\r\nBcc: x\@example.com";

# All that the next client says.  The relay refuses the recipients that a pattern matches.
sub receive
{
	my ($refused) = @_;
	my $client = $relay->accept or die "no mail came: $!";
	my ($said, $is_data) = ('', 0);

	print {$client} "220 ready\r\n";
	while (my $line = <$client>)
	{
		$said .= $line;
		last if $is_data && $line eq ".\r\n";
		next if $is_data;
		$is_data = $line =~ /^DATA/;
		my $is_refused = $refused && $line =~ /^RCPT/ && $line =~ $refused;

		print {$client} $is_data ? "354 go on\r\n" : $is_refused ? "550-no such\r\n550 user\r\n" : "250 ok\r\n";
		last if $line =~ /^QUIT/;
	}
	print {$client} "250 ok\r\n" if $is_data;
	close $client;
	return $said;
}

$node->sql(<<~"SQL");
	CREATE TABLE source AS SELECT 'confidential' AS id;
	SELECT dlt.create_materialized_view('gold.bad', 'SELECT id::int FROM public.source', pipeline => '$name');
	SELECT dlt.create_materialized_view('gold.good', 'TABLE public.source');
	SELECT dlt.create_pipeline('$name', development => true, notify => '{a\@example.com,b\@example.com}');
	SQL

is($node->run_update("'$name'"), 'failed', 'an update ends though the relay has not answered');
is($node->run_update(q{'gold'}), 'completed', 'and so does the next');

my $mail = receive();
my ($subject) = $mail =~ /^Subject: (.*?)\r\n\S/ms;

is(join(',', $mail =~ /^RCPT TO:<(.*)>/mg), 'a@example.com,b@example.com', 'the mail goes to each address');
is(encode('UTF-8', decode('MIME-Header', $subject)), "dlt: pipeline $name failed", 'a name stays within the subject');
like($mail, qr/at dataset gold[.]bad/, 'it names the dataset');
unlike($mail, qr/confidential/, 'and quotes no row');

my $failures = q{SELECT message FROM dlt.event_log WHERE event = 'mail failed' ORDER BY event_id};
my @ids = $mail =~ /^Message-ID: (<[\w.]+\@localhost>)\r$/m;

$node->run_update("'$name'");
$mail = receive(qr/<a@/);
like($mail, qr/^RCPT TO:<b\@example.com>\r\nDATA\r\n.*at dataset/ms, 'a refused address does not stop the next');
push @ids, $mail =~ /^Message-ID: (<[\w.]+\@localhost>)\r$/m;
is(scalar(uniq @ids), 2, 'each mail has a Message-ID of its own');

$node->run_update("'$name'");
unlike(receive(qr/example/), qr/^DATA/m, 'nothing is sent if all are refused');
$node->wait_until('both are on record', "SELECT count(*) = 2 FROM ($failures) f");
is($node->sql($failures) . "\n", <<~'TEXT', 'those that were refused are named');
	could not send mail: the relay refused a@example.com (550), and took it for the others
	could not send mail: the relay refused a@example.com (550), b@example.com (550)
	TEXT

$node->append_conf('postgresql.conf', "dlt.smtp_url = 'smtp://user:hunter2\@$address'");
$node->restart;
$node->run_update("'$name'");
unlike(receive(), qr/AUTH|MAIL FROM/, 'a password is not sent without TLS');
$node->wait_until('that is on record', "SELECT count(*) = 3 FROM ($failures) f");
unlike($node->sql('TABLE dlt.event_log; TABLE pg_settings') . slurp_file($node->logfile),
	qr/hunter2/, 'nor shown anywhere');

done_testing();
