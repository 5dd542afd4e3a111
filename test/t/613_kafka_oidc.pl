# OAUTHBEARER with OpenID Connect, against a broker that checks the tokens' signatures.
use strict;
use warnings;

use Dlt::Ingest qw(stream numbered $NUMBERED);
use Dlt::Kafka;
use Dlt::OutsideServer qw(certificates);
use Dlt::Sql qw(define_stream literal);
use Dlt::TokenServer;
use PostgreSQL::Test::Utils;
use Test::More;

my $issuer = Dlt::TokenServer->launch;
my $kafka = Dlt::Kafka->spawn(jwks => $issuer->url('/keys'));
my $node = Dlt::Ingest->launch_preloaded('oidc', "dlt.poll_interval = '100ms'");
my $folder = certificates();
my $impatient = q{SET dlt.kafka_timeout = '1s';};
my $ENDPOINT = 'sasl.oauthbearer.token.endpoint.url';
my $leak = qr/\w+-secret|eyJ/;

$kafka->wait_until_ready;
$kafka->create_topic([qw(numbers steady)]);
$kafka->produce('numbers', numbered(0, 1 .. 3));

# Make a server and a mapping for all.  An option that is undef is left out.
sub server
{
	my ($name, %given) = @_;
	my %mapping = (
		'sasl.oauthbearer.client.id' => 'etl',
		'sasl.oauthbearer.client.secret' => 'etl-secret',
		%{ delete $given{mapping} // {} });
	my %options = (
		'bootstrap.servers' => $kafka->bootstrap('OIDC'),
		'security.protocol' => 'SASL_SSL',
		'ssl.ca.location' => "$folder/ca.crt",
		'sasl.mechanism' => 'OAUTHBEARER',
		'sasl.oauthbearer.method' => 'oidc',
		$ENDPOINT => $issuer->tls_url('/token'),
		'https.ca.location' => "$folder/ca.crt",
		%given);
	my $list = join ', ', map { qq{"$_" } . literal($mapping{$_}) } grep { defined $mapping{$_} } sort keys %mapping;

	$node->sql("SET client_min_messages = warning; DROP SERVER IF EXISTS $name CASCADE");
	$kafka->create_server($node, $name, map { $_ => $options{$_} } grep { defined $options{$_} } keys %options);
	return $node->sql("CREATE USER MAPPING FOR PUBLIC SERVER $name OPTIONS ($list)");
}

# A script that prints the sum of what a new table gets, and leaves nothing behind.
sub trial
{
	my (@options) = @_;
	my $definition = define_stream('trial', 'SELECT id FROM ' . stream('numbers', server => 'tried', @options));

	return "BEGIN; $definition SELECT FROM dlt.refresh('trial'); SELECT sum(id) FROM trial; ROLLBACK;";
}

subtest 'logging in' => sub {
	server('tried', mapping => { 'sasl.oauthbearer.scope' => 'api://kafka/.default read&write=1+1' });
	is($node->sql(trial() . trial()), "6\n6", 'a refresh reads');
	is_deeply(
		[ $issuer->requests ],
		[ { path => '/token', client => 'etl', grant_type => 'client_credentials', scope => 'api://kafka/.default read&write=1+1' } ],
		'one token serves a session, and the scope arrives as it was given');

	server(
		'tried',
		'https.ca.location' => undef,
		'https.ca.pem' => slurp_file("$folder/ca.crt"),
		'security.protocol' => 'SASL_PLAINTEXT',
		'bootstrap.servers' => $issuer->relay($kafka->bootstrap('OPEN_OIDC')),
		'sasl.oauthbearer.extensions' => 'logicalCluster=lkc-1, identityPoolId=pool-a\,pool-b');
	is($node->sql(trial()), 6, 'on loopback the brokers need no TLS');
	like($issuer->relayed, qr/\x01logicalCluster=lkc-1\x01identityPoolId=pool-a,pool-b\x01/, 'they get the extensions');

	server('tried');
	$issuer->behave(audience => 'other');
	$issuer->requests;
	my $messages = ($node->attempt(trial() . trial(), on_error_stop => 0))[2];

	is(scalar(() = $messages =~ /ERROR: +(?:28000: )?could not log in/g), 2, 'the broker refuses a token for another audience');
	is(scalar $issuer->requests, 2, 'and such a token is not used again');
	$issuer->behave;
};

subtest 'a token server in trouble' => sub {
	my $outage = qr/ERROR:  08006: could not get a token/;

	server('tried', mapping => { 'sasl.oauthbearer.client.secret' => 'wrong-secret' });
	$node->fails(trial(), qr/ERROR:  28000: .*token endpoint refused.*401 and the error invalid_client.*HINT/s, 'a wrong secret');
	server('tried', 'https.ca.location' => "$folder/stranger.crt");
	$node->fails(trial(), qr/$outage.*certificate/s, 'one that another authority signed');
	server('tried', $ENDPOINT => $issuer->closed_url);
	$node->fails($impatient . trial(), qr/$outage.*connect/s, 'one that is down');

	server('tried', $ENDPOINT => $issuer->url('/token'));
	$issuer->requests;
	for my $case (
		[ 503, 'etl-secret', 'status 503' ],
		[ 307, '', 'status 307' ],
		[ 200, "<html>\xff", 'not a JSON object' ],
		[ 200, '{"access_token": 7}', 'not a JSON object' ],
		[ 200, '[' x 100_000, 'not a JSON object' ],
		[ 200, '{"access_token": "eyJ\r\nHost: x"}', 'a character that none may have' ])
	{
		$issuer->behave(status => $case->[0], body => $case->[1]);
		$node->fails($impatient . trial(), qr/$outage.*$case->[2]/s, "an odd answer: $case->[2]");
	}
	is(scalar(grep { $_->{path} ne '/token' } $issuer->requests), 0, 'no redirect is followed');
	$issuer->behave(status => 200, body => '{"access_token": "a.!!.c", "expires_in": "1e999"}');
	$node->fails(trial(), qr/ERROR:  28000: could not log in/, 'a token that is no JWT is for the broker to judge');

	$issuer->behave(status => 200, body => '{"access_token": "' . $issuer->token =~ s/[^.]{8}([^.]{8})\z/AAAAAAAA$1/r . '"}');
	$node->fails(trial(), qr/ERROR:  28000: could not log in/, 'and so is a wrong signature');

	$issuer->behave(hang => 1);
	$node->fails($impatient . trial(), qr/$outage.*Timeout/s, 'one that does not answer');
	$node->fails(q{SET dlt.kafka_timeout = '1h'; SET statement_timeout = '1s';} . trial(), qr/ERROR:  57014/, 'the wait can be cancelled');
	$issuer->behave;
};

subtest 'options' => sub {
	my $in_the_open = qr/ERROR:  08001: cannot send a (secret|token).*without TLS.*HINT/s;

	# The address 0.0.0.0 leads to this test's own servers, but is no loopback address.
	$issuer->requests;
	for my $case (
		[ $in_the_open, $ENDPOINT => $issuer->url('/token') =~ s/127.0.0.1/0.0.0.0/r ],
		[ $in_the_open, 'security.protocol' => 'SASL_PLAINTEXT', 'bootstrap.servers' => $kafka->bootstrap('OPEN_OIDC') =~ s/127.0.0.1/0.0.0.0/r ],
		[ $in_the_open, 'schema.registry.url' => $issuer->url('') =~ s/127.0.0.1/0.0.0.0/r, 'bearer.auth.credentials.source' => 'SASL_OAUTHBEARER_INHERIT' ],
		[ qr/whose protocol has no SASL/, 'security.protocol' => 'SSL' ],
		[ qr/without the option "$ENDPOINT".*on the server/s, $ENDPOINT => undef ],
		[ qr/without the option "sasl.oauthbearer.client.secret"/, mapping => { 'sasl.oauthbearer.client.secret' => undef } ])
	{
		my ($error, @options) = @$case;

		server('tried', @options);
		$node->fails(trial(), $error, "refused: $options[0]");
	}
	is(scalar $issuer->requests, 0, 'before anything is sent');

	my @nowhere = qw(enable.sasl.oauthbearer.unsecure.jwt sasl.oauthbearer.config sasl.oauthbearer.assertion.file
	  sasl.oauthbearer.metadata.authentication.type sasl.oauthbearer.grant.type sasl.oauthbearer.extensions);
	my $refused = qr/ERROR:  HV0(0D|24)(?!.*-secret)/s;

	$node->fails(qq{ALTER SERVER tried OPTIONS ("$_" 'some-secret')}, $refused, "not in a server: $_")
	  for @nowhere, qw(sasl.oauthbearer.client.secret sasl.oauthbearer.client.credentials.client.secret bearer.auth.client.secret bearer.auth.token);
	$node->fails(qq{ALTER USER MAPPING FOR PUBLIC SERVER tried OPTIONS ("$_" 'some-secret')}, $refused, "not in a user mapping: $_")
	  for @nowhere, $ENDPOINT, qw(sasl.oauthbearer.method https.ca.location bearer.auth.issuer.endpoint.url);
	$node->fails(qq{ALTER USER MAPPING FOR PUBLIC SERVER tried OPTIONS ("bearer.auth.logical.cluster" E'a\\r\\nb: c')}, $refused, 'no second header');
};

subtest 'the registry' => sub {
	my @registry = ('schema.registry.url' => $issuer->url(''), 'bearer.auth.logical.cluster' => 'lsrc-1');
	my $SOURCE = 'bearer.auth.credentials.source';

	server('tried', @registry);
	$node->fails(trial(schema => undef), qr/ERROR:  08006.*did not accept/s, 'gets no token unasked');
	server('tried', @registry, $SOURCE => 'SASL_OAUTHBEARER_INHERIT', mapping => { 'bearer.auth.identity.pool.id' => 'pool-a' });
	is($node->sql(trial(schema => undef)), 6, "takes the brokers' token");
	is(join(' ', map { @$_{qw(target-sr-cluster confluent-identity-pool-id)} } grep { $_->{authorization} } $issuer->requests),
		'lsrc-1 pool-a', "with Confluent's headers");
	server(
		'tried', @registry,
		$SOURCE => 'OAUTHBEARER',
		'bearer.auth.issuer.endpoint.url' => $issuer->tls_url('/other'),
		mapping => { 'bearer.auth.client.id' => 'reader', 'bearer.auth.client.secret' => 'reader-secret' });
	is($node->sql(trial(schema => undef)), 6, 'or one of its own');
	is(join(' ', map { $_->{path} ? "$_->{client}$_->{path}" : () } $issuer->requests), 'reader/other etl/token', 'from its own endpoint');
	server('tried', @registry, $SOURCE => 'STATIC_TOKEN', mapping => { 'bearer.auth.token' => $issuer->token });
	is($node->sql(trial(schema => undef)), 6, 'or a fixed one');
};

subtest 'tokens that expire' => sub {
	my $granted = 0;

	server('kafka', 'group.id' => 'monitor');
	$issuer->behave(life => 3, unstated => 1);
	$node->ingest('live.steady', 'steady');
	$node->sql(<<~'SQL');
		CREATE TABLE stores AS SELECT 1 AS store;
		SELECT dlt.create_demux('live.feed', stores => 'TABLE stores');
		SELECT dlt.add_route('live.feed', 'live.steady', keys => '{id}', shared => true);
		SELECT dlt.create_kafka_sink('out', 'live.feed', server => 'kafka', topic => 'store.{store}');
		SQL
	$node->run_continuously('live');
	$node->wait_until('the sink has made its topic', sub { $kafka->describe_topic('store.1') });
	$kafka->start_load('steady', 1, 20, $NUMBERED);

	my $until = time + 8;

	$node->wait_until('some tokens have expired', sub { ($granted += $issuer->requests) >= 4 && time > $until });

	my $count = $kafka->stop_load;

	$node->comes_to_count('live.steady', $count, 'a continuous pipeline reads on');
	$node->wait_until('the sink has sent all', sub { scalar(grep { ($_->{value} // '') =~ /"id":$count\b/ } $kafka->consume('store.1')) });
	is(scalar(keys %{ { map { ($_->{value} // '') =~ /"id":(\d+)/ ? ($1 => 1) : () } $kafka->consume('store.1') } }), $count, 'and its sink writes on');
	is($node->sql(q{SELECT string_agg(message, '; ') FROM dlt.event_log WHERE level = 'error' AND dataset LIKE 'live.%'}), '', 'without a failure');
	is($node->offsets('live.steady', 'lag'), 0, 'lag is known');
	$node->wait_until('the offsets are committed', sub { $kafka->group_offsets('monitor') eq "steady:0:$count" });

	$issuer->behave(status => 401);
	$node->wait_for_failure('live.steady', 'token endpoint refused');
	$kafka->produce('steady', numbered(0, ++$count));
	$issuer->behave;
	$node->comes_to_count('live.steady', $count, 'it fails while there are no tokens, and recovers by itself');
	$node->stop_pipeline('live');
};

subtest 'secrets' => sub {
	my $views = $node->sql(q{SELECT format('TABLE dlt.%I;', viewname) FROM pg_views WHERE schemaname = 'dlt'});

	unlike($node->sql($views), $leak, 'none in our views');
	unlike(slurp_file($node->logfile), $leak, 'none in the log');
};

done_testing();
