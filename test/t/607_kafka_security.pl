# TLS and SASL, who may use a server and set its options, and where secrets must not appear.
use strict;
use warnings;

use Dlt::Ingest qw(stream numbered);
use Dlt::Kafka;
use Dlt::Registry;
use Dlt::OutsideServer qw(certificates);
use Dlt::Sql qw(define_stream literal);
use PostgreSQL::Test::Utils;
use Test::More;

my $kafka = Dlt::Kafka->spawn(secure => 1);
my $registry = Dlt::Registry->launch(tls => 1, login => 'reader:registry-secret');
my $node = Dlt::Ingest->launch_preloaded('security');
my $folder = certificates();
my $impatient = q{SET dlt.kafka_timeout = '1s';};
my $denied = qr/ERROR:  42501/;

$kafka->wait_until_ready;
$kafka->create_topic([qw(numbers registered)]);
$kafka->produce('numbers', numbered(0, 1 .. 3));
$node->sql('CREATE ROLE etl; CREATE ROLE outsider; GRANT CREATE ON SCHEMA public TO etl, outsider');

sub secure_server
{
	my ($name, $listener, %options) = @_;

	return $kafka->create_server(
		$node, $name,
		'bootstrap.servers' => $kafka->bootstrap($listener),
		'security.protocol' => $listener,
		'ssl.ca.location' => "$folder/ca.crt",
		%options);
}

sub map_user
{
	my ($role, $server, %options) = @_;
	my $list = join ', ', map { qq{"$_" } . literal($options{$_}) } sort keys %options;

	return $node->sql(<<~"SQL");
		SET client_min_messages = warning;
		DROP USER MAPPING IF EXISTS FOR $role SERVER $server;
		CREATE USER MAPPING FOR $role SERVER $server OPTIONS ($list)
		SQL
}

sub login
{
	my ($user, $password) = @_;

	return ('sasl.username' => $user, 'sasl.password' => $password // "$user-secret");
}

# A script that prints the ids that a new table gets through a server, and leaves nothing behind.
sub trial
{
	my ($server, $topic, @options) = @_;
	my $definition = define_stream('trial', 'SELECT id FROM ' . stream($topic // 'numbers', server => $server, @options));

	return "BEGIN; $definition SELECT FROM dlt.refresh('trial'); SELECT sum(id) FROM trial; ROLLBACK;";
}

subtest 'TLS' => sub {
	my @certificate = ('ssl.certificate.location' => "$folder/client.crt");

	secure_server('by_file', 'SSL', @certificate, 'ssl.key.location' => "$folder/client.locked.key");
	map_user('PUBLIC', 'by_file', 'ssl.key.password' => 'key-secret');
	is($node->sql(trial('by_file')), 6, "a client's key in a file, with a password");
	map_user('PUBLIC', 'by_file', 'ssl.key.password' => 'wrong-secret');
	$node->fails($impatient . trial('by_file'), qr/ERROR:  (?!XX).*key/s, 'a wrong password');

	secure_server('by_text', 'SSL', @certificate);
	$node->fails($impatient . trial('by_text'), qr/ERROR:  (?!XX)/, 'no key');
	map_user('PUBLIC', 'by_text', 'ssl.key.pem' => slurp_file("$folder/client.key"));
	is($node->sql(trial('by_text')), 6, 'a key in the user mapping');
	$node->sql(qq{ALTER SERVER by_text OPTIONS (SET "ssl.ca.location" '$folder/stranger.crt')});
	$node->fails($impatient . trial('by_text'), qr/ERROR:  08.*certificate/s, 'a broker that another authority signed');

	secure_server('misnamed', 'SSL', 'bootstrap.servers' => $kafka->bootstrap('MISNAMED'));
	$node->fails($impatient . trial('misnamed'), qr/ERROR:  08.*certificate/s, "a broker that shows another's certificate");
};

subtest 'SASL' => sub {
	secure_server('kafka', 'SASL_SSL', 'sasl.mechanism' => 'PLAIN');
	$node->fails($impatient . trial('kafka'), qr/ERROR:  (?!XX).*(sasl.username|user mapping)/s, 'no login');
	map_user('CURRENT_USER', 'kafka', login('alice'));
	is($node->sql(trial('kafka')), 6, 'PLAIN');

	my $change = q{ALTER USER MAPPING FOR CURRENT_USER SERVER kafka OPTIONS (SET "sasl.password" 'wrong-secret');};

	$node->fails(trial('kafka') . $change . $impatient . trial('kafka'),
		qr/ERROR:  [02]8.*authentication/si, 'a changed password takes effect within a session');
};

subtest 'the registry' => sub {
	my $id = $registry->register('row', { type => 'record', name => 'row', fields => [ { name => 'id', type => 'int' } ] });
	my $trial = $impatient . trial('with_registry', 'registered', format => 'avro');

	$kafka->produce('registered', $registry->encode($id, { id => 7 }));
	$kafka->create_server(
		$node, 'with_registry',
		'schema.registry.url' => $registry->url,
		'schema.registry.ssl.ca.location' => "$folder/ca.crt");
	$node->fails($trial, qr/ERROR:  [02]8.*registry/s, 'no login is a failure, not bad data');
	map_user('PUBLIC', 'with_registry', 'basic.auth.user.info' => 'reader:wrong-secret');
	$node->fails($trial, qr/ERROR:  [02]8.*registry/s, 'and so is a wrong one');
	map_user('PUBLIC', 'with_registry', 'basic.auth.user.info' => 'reader:registry-secret');
	is($node->sql($trial), 7, 'TLS and a login');
	$node->sql(qq{ALTER SERVER with_registry OPTIONS (SET "schema.registry.ssl.ca.location" '$folder/stranger.crt')});
	$node->fails($trial, qr/ERROR:  08.*certificate/s, 'a registry that another authority signed');
};

# The address 0.0.0.0 leads to this test's own servers, but is no loopback address.
subtest 'a password needs TLS, except on loopback' => sub {
	my $open = Dlt::Registry->launch(login => 'reader:registry-secret');
	my $trial = $impatient . trial('in_the_open', 'registered', format => 'avro');
	my $refused = qr/ERROR:  08001: cannot send a password.*without TLS.*HINT/s;

	$open->register('row', { type => 'record', name => 'row', fields => [ { name => 'id', type => 'int' } ] });
	$kafka->create_server($node, 'in_the_open', 'schema.registry.url' => $open->url =~ s/127.0.0.1/0.0.0.0/r);
	map_user('PUBLIC', 'in_the_open', 'basic.auth.user.info' => 'reader:registry-secret');
	$node->fails($trial, $refused, "the registry's is refused");
	is(scalar $open->requests, 0, 'before anything is sent');
	for my $host (qw(127.0.0.1 localhost))
	{
		$node->sql(qq{ALTER SERVER in_the_open OPTIONS (SET "schema.registry.url" '@{[ $open->url =~ s/127.0.0.1/$host/r ]}')});
		is($node->sql($trial), 7, "but goes to $host");
	}
	$open->stop;

	my $definition = 'BEGIN;' . define_stream('trial', 'SELECT id FROM ' . stream('numbers', server => 'unencrypted')) . 'ROLLBACK;';
	my $brokers = join ',', $kafka->bootstrap, $kafka->bootstrap =~ s/127.0.0.1/0.0.0.0/r;

	$kafka->create_server($node, 'unencrypted', 'security.protocol' => 'SASL_PLAINTEXT');
	map_user('PUBLIC', 'unencrypted', login('alice'));
	is(($node->attempt($definition))[0], 0, 'so does that of SASL PLAIN');
	$node->sql(qq{ALTER SERVER unencrypted OPTIONS (SET "bootstrap.servers" '$brokers')});
	$node->fails($definition, $refused, 'which is refused if any broker is elsewhere');
	$node->sql(q{ALTER SERVER unencrypted OPTIONS ("sasl.mechanism" 'SCRAM-SHA-256')});
	is(($node->attempt($definition))[0], 0, 'whereas SCRAM sends none');
};

subtest 'rights' => sub {
	my $server = qq{FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '@{[ $kafka->bootstrap ]}')};
	my $refresh = q{SELECT inserted FROM dlt.refresh('owned')};

	$node->fails("SET ROLE etl; CREATE SERVER mine $server", $denied, 'only a superuser makes a server');
	$node->fails("BEGIN; GRANT USAGE ON FOREIGN DATA WRAPPER dlt_kafka TO etl; SET ROLE etl; CREATE SERVER mine $server",
		$denied, 'even given the wrapper');
	$node->fails(
		qq{BEGIN; ALTER SERVER kafka OWNER TO etl; SET ROLE etl;
		   ALTER SERVER kafka OPTIONS (SET "ssl.ca.location" '$folder/stranger.crt')},
		$denied, 'or changes one');

	map_user('etl', 'kafka', login('bob'));
	$node->fails('SET ROLE etl;' . trial('kafka'), $denied, 'reading needs USAGE');
	$node->sql('GRANT USAGE ON FOREIGN SERVER kafka TO etl, outsider');
	$node->sql('SET ROLE etl;' . define_stream('owned', 'SELECT id FROM ' . stream('numbers')));
	is($node->sql($refresh), 3, "a refresh logs in as the table's owner, whoever calls it");
	$node->fails("SET ROLE etl; $refresh; SET ROLE outsider; $impatient" . trial('kafka'),
		qr/ERROR:  (?!XX).*(sasl.username|user mapping)/s,
		"a role does not inherit another's connection");

	$node->fails(q{SET ROLE outsider; SELECT dlt.seek('public.owned', 'earliest')}, $denied, 'only the owner seeks');
	is($node->sql("SET ROLE $_->[0]; SELECT count(*) FROM dlt.kafka_offsets"), $_->[1], "offsets that $_->[0] sees")
	  for [ etl => 1 ], [ outsider => 0 ];

	$kafka->produce('numbers', numbered(0, 0));
	$node->fails("BEGIN; REVOKE USAGE ON FOREIGN SERVER kafka FROM etl; $refresh", $denied, 'USAGE is checked at each refresh');
};

subtest 'a worker' => sub {
	$node->sql('ALTER ROLE etl LOGIN');
	map_user('etl', 'kafka', login('bob', 'wrong-secret'));
	$node->sql(<<~'SQL');
		SET ROLE etl;
		SELECT dlt.create_pipeline('public', mode => 'continuous');
		SELECT dlt.start('public')
		SQL
	$node->wait_for_failure('public.owned', 'could not log in');
	map_user('etl', 'kafka', login('bob'));
	$node->comes_to_hold('owned', 'SELECT generate_series(0, 3)', 'takes up a corrected password');
	$node->sql('REVOKE USAGE ON FOREIGN SERVER kafka FROM etl');
	$kafka->produce('numbers', numbered(0, -6), numbered(0, 6));
	$node->wait_for_failure('public.owned', 'permission denied');
	is($node->ids('owned'), '0 1 2 3', 'and stops when USAGE is revoked');
	$node->stop_pipeline('public');
};

subtest 'the allow-list' => sub {
	my $refused = qr/ERROR:  (HV00D|22023|42601|42501)(?!.*-secret)/s;
	my @nowhere = qw(plugin.library.paths sasl.kerberos.kinit.cmd ssl.engine.location ssl.providers
	  enable.auto.commit auto.offset.reset isolation.level no.such.property);
	my @secrets = qw(sasl.password ssl.key.pem ssl.key.password basic.auth.user.info);
	my @of_servers = qw(bootstrap.servers security.protocol ssl.ca.location ssl.key.location schema.registry.url);

	$node->fails(qq{ALTER SERVER kafka OPTIONS ("$_" 'some-secret')}, $refused, "no $_ in a server")
	  for @nowhere, @secrets;
	$node->fails(qq{ALTER USER MAPPING FOR etl SERVER kafka OPTIONS ("$_" 'some-secret')},
		$refused, "no $_ in a user mapping")
	  for @nowhere, @of_servers;
	$node->fails(define_stream('direct', 'SELECT * FROM ' . stream('numbers', '"bootstrap.servers"' => $kafka->bootstrap)),
		qr/ERROR:  (22023|42)/, 'no property in a query');
	$node->fails(qq{ALTER SERVER kafka OPTIONS ("schema.registry.url" '$_->[0]')}, qr/ERROR:  (?!XX)(?!.*-secret)/s, $_->[1])
	  for [ "file://$folder", 'a registry speaks HTTP' ],
	  [ $registry->url =~ s{//}{//reader:registry-secret@}r, 'and has no password in its address' ];
};

# Before 2.6.1, librdkafka's SCRAM repeats a nonce, which Kafka 4 refuses.  So the server is given
# the newer library that came with the Python client.
subtest 'SCRAM' => sub {
	my ($library) = glob "$ENV{DLT_PYTHON}" =~ s{bin/python\z}{lib/*/site-packages/confluent_kafka.libs/librdkafka*}r;
	my $libraries = PostgreSQL::Test::Utils::tempdir;

	plan skip_all => 'found no recent librdkafka' if !$library;
	map_user('CURRENT_USER', 'kafka', login('alice'), 'sasl.mechanism' => 'SCRAM-SHA-256');
	like(
		join('', ($node->attempt(trial('kafka')))[ 1, 2 ]),
		qr/\A6\z|ERROR: .*librdkafka 2[.][0-6][.]\d is too old for SCRAM.*2[.]6[.]1 or later/,
		'the installed library logs in, or is said to be too old');
	symlink $library, "$libraries/librdkafka.so.1" or BAIL_OUT("could not link $library: $!");
	local $ENV{LD_LIBRARY_PATH} = join ':', $libraries, $ENV{LD_LIBRARY_PATH} // ();
	$node->restart;
	map_user('CURRENT_USER', 'kafka', login('alice'));
	for my $mechanism (qw(SCRAM-SHA-256 SCRAM-SHA-512))
	{
		$node->sql(qq{ALTER SERVER kafka OPTIONS (SET "sasl.mechanism" '$mechanism')});
		is($node->sql(trial('kafka')), 6, $mechanism);
	}
};

subtest 'secrets' => sub {
	my $secret = qr/\w+-secret|PRIVATE KEY/;
	my $views = $node->sql(q{SELECT format('TABLE dlt.%I;', viewname) FROM pg_views WHERE schemaname = 'dlt'});
	my $tables = $node->sql(q{SELECT format('TABLE dlt_internal.%I;', tablename) FROM pg_tables WHERE schemaname = 'dlt_internal'});

	unlike($node->sql($impatient . $views . $tables), $secret, 'none in our views or tables');
	unlike($node->sql('SET ROLE outsider; TABLE pg_foreign_server; TABLE pg_user_mappings'), $secret, "none in the server's");
	unlike(slurp_file($node->logfile), $secret, 'none in the log');
};

done_testing();
