# A real Kafka broker on 127.0.0.1, and outside clients for it.  Topics are never created unasked.
#
#   my $kafka = Dlt::Kafka->launch;                # secure => 1, settings => [ lines ], jvm => [ options ]
#   my $kafka = Dlt::Kafka->spawn; ...; $kafka->wait_until_ready;    # to do other things meanwhile
#   $kafka->bootstrap                              # "127.0.0.1:port"
#   $kafka->create_server($node, 'name', 'schema.registry.url' => $registry->url)
#   $kafka->stop, ->crash, ->start, ->restart      # it keeps its data and its ports; a start takes seconds
#   $kafka->freeze, ->thaw                         # a quicker outage: connections open, but get no answer
#
#   $kafka->create_topic($topic, partitions => 3, 'cleanup.policy' => 'compact')    # or [ topics ]
#   $kafka->delete_topic($topic), ->add_partitions($topic, $total), ->delete_records($topic, $partition, $before)
#   $kafka->configure_topic($topic, $name => $value)
#   $kafka->forbid($topic, 'write', 'read')        # to all, in place of earlier bans; needs acls => 1
#   $kafka->forbid_group($group, 'read')           # the same for a consumer group
#   $kafka->consumer_groups(@arguments)            # the words of each line that kafka-consumer-groups prints
#   $kafka->group_offsets($group)                  # "topic:partition:offset ...", as a lag monitor has them
#   $kafka->join_group($group, $topic), ->leave_group    # a consumer that commits nothing
#   $kafka->flip_log($topic)                       # damages the file of partition 0; a second call mends it
#   $kafka->topics                                 # their names, sorted
#   $kafka->describe_topic($topic)                 # { partitions, config => {...} }, or undef
#   $kafka->offsets($topic)                        # ({ first, end }, ...), by partition
#
#   $kafka->produce($topic, @messages)             # ({ partition, offset }, ...), once they are stored
#   $kafka->produce_with({ 'compression.type' => 'zstd' }, $topic, @messages)    # never in a transaction
#   $kafka->produce_series($topic, 1, 5000, $message)     # "#" in its key and value is the number
#   $kafka->start_load($topic, $first, $per_second, $message); my $last = $kafka->stop_load;
#   $kafka->begin; $kafka->produce(...); $kafka->commit;  # or ->abort
#   $kafka->produce_from_java($topic, @keys)       # the partition that Java chose for each
#   $kafka->consume($topic, registry => $registry) # all that is committed, by partition and offset
#
# A message is its value, or a hash with any of key, value, headers (a hash, or an array of pairs),
# partition, timestamp (in milliseconds) and topic.  Keys and values are bytes, or undef for null; for
# Avro, use Dlt::Registry's encode.  A consumed message has key, value, headers, partition, offset and
# timestamp, and, given a registry, avro_key and avro_value for the parts that have its framing.
#
# "secure" adds listeners.  bootstrap('SSL') wants a client's certificate.  bootstrap('SASL_SSL')
# takes PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512, from "alice" with the password "alice-secret" and from
# "bob" with "bob-secret".  bootstrap('MISNAMED') is TLS with a certificate for another host.  The
# certificates are those of Dlt::OutsideServer::certificates().
#
# "jwks => $url" adds listeners that take OAUTHBEARER, with tokens for the audience "kafka" that those
# keys have signed: bootstrap('OIDC') with TLS, and bootstrap('OPEN_OIDC') without.  They cut a
# connection when its token expires.
#
# Without the rig, launch and spawn skip the whole test, so call them before any assertion.  The
# broker ends with the test, however that ends.
package Dlt::Kafka;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::OutsideServer qw(need_rig free_port certificates python quick_jvm start_process write_file);
use Dlt::Sql qw(literal);
use File::Temp qw(tempdir);
use IO::Socket::INET;
use POSIX qw(WNOHANG);
use Time::HiRes qw(usleep);

my @quick_jvm = quick_jvm();
my @archived = $ENV{DLT_CLASS_ARCHIVE} ? "-XX:SharedArchiveFile=$ENV{DLT_CLASS_ARCHIVE}" : ();
my @users = qw(alice bob);
my @scram = qw(SCRAM-SHA-256 SCRAM-SHA-512);
my @brokers;
my $owner = $$;

# Defined after File::Temp's, so run before the folders are removed.
END
{
	local $? = 0;
	$_->crash for $$ == $owner ? @brokers : ();
}

sub spawn
{
	my ($class, %options) = @_;

	need_rig();
	my $self = bless { jvm => [ @quick_jvm, @archived ], settings => [], %options, folder => tempdir(CLEANUP => 1) }, $class;
	my @format = qw(--cluster-id ZGx0LXRlc3QtY2x1c3Rlcg);

	$self->{ports} = { map { $_ => free_port() } qw(PLAINTEXT CONTROLLER), $self->{secure} ? qw(SSL SASL_SSL MISNAMED) : () };
	if ($self->{jwks})
	{
		$self->{ports}{$_} = free_port() for qw(OIDC OPEN_OIDC);
		push @{ $self->{jvm} }, "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=$self->{jwks}";
		push @{ $self->{settings} }, oidc_settings($self->{jwks});
	}
	$self->{log} = ($PostgreSQL::Test::Utils::log_path // $self->{folder}) . '/kafka_' . @brokers . '.log';
	write_file("$self->{folder}/server.properties",
		map { "$_\n" } $self->basic_settings, $self->{secure} ? security_settings() : (), @{ $self->{settings} });
	for my $user ($self->{secure} ? @users : ())
	{
		push @format, map { ('--add-scram', "$_=[name=$user,password=$user-secret]") } @scram;
	}

	push @brokers, $self;
	$self->run_broker(@format);
	$self->{call} = python('kafka_client.py', $self->bootstrap);
	return $self;
}

sub launch
{
	my ($class, %options) = @_;
	my $self = $class->spawn(%options);

	$self->wait_until_ready;
	return $self;
}

# Put a broker through its usual work, and save the classes that it loads in a file.
sub archive_classes
{
	my ($class, $file) = @_;
	my $self = $class->launch(jvm => [ @quick_jvm, "-XX:ArchiveClassesAtExit=$file" ]);

	$self->create_topic('sample');
	$self->begin;
	$self->produce('sample', 'message');
	$self->commit;
	$self->consume('sample');
	return $self->stop;
}

sub basic_settings
{
	my ($self) = @_;
	my @listeners = map { "$_://" . $self->bootstrap($_) } sort keys %{ $self->{ports} };

	return (
		'process.roles=broker,controller',
		'node.id=1',
		'listeners=' . join(',', @listeners),
		'listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,MISNAMED:SSL,'
		  . 'OIDC:SASL_SSL,OPEN_OIDC:SASL_PLAINTEXT',
		'controller.listener.names=CONTROLLER',
		'controller.quorum.voters=1@' . $self->bootstrap('CONTROLLER'),
		"log.dirs=$self->{folder}/data",
		'auto.create.topics.enable=false',
		$self->{acls}
		? ('authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer', 'allow.everyone.if.no.acl.found=true')
		: (),
		# One node is all there is.
		'offsets.topic.replication.factor=1',
		'offsets.topic.num.partitions=1',
		'transaction.state.log.replication.factor=1',
		'transaction.state.log.min.isr=1',
		'transaction.state.log.num.partitions=1',
		'group.initial.rebalance.delay.ms=0',
		'controlled.shutdown.enable=false',
		# After a crash, the node is refused until its last session has run out.
		'broker.heartbeat.interval.ms=200',
		'broker.session.timeout.ms=3000',
		# Only a test deletes records, whatever their timestamps; compaction is prompt.
		'log.retention.ms=-1',
		'log.cleaner.backoff.ms=200',
		'log.cleaner.dedupe.buffer.size=8388608',
		'log.index.size.max.bytes=1048576');
}

sub security_settings
{
	my $folder = certificates();
	my $login = 'org.apache.kafka.common.security';

	return (
		'ssl.keystore.type=PEM',
		"ssl.keystore.location=$folder/server.pem",
		'ssl.truststore.type=PEM',
		"ssl.truststore.location=$folder/ca.crt",
		"listener.name.misnamed.ssl.keystore.location=$folder/client.pem",
		'listener.name.ssl.ssl.client.auth=required',
		'sasl.enabled.mechanisms=' . join(',', 'PLAIN', @scram),
		"listener.name.sasl_ssl.plain.sasl.jaas.config=$login.plain.PlainLoginModule required "
		  . join(' ', map { qq{user_$_="$_-secret"} } @users) . ';',
		map { "listener.name.sasl_ssl.\L$_\E.sasl.jaas.config=$login.scram.ScramLoginModule required;" } @scram);
}

sub oidc_settings
{
	my ($jwks) = @_;
	my $package = 'org.apache.kafka.common.security.oauthbearer';
	my @of_listener = (
		'sasl.enabled.mechanisms=OAUTHBEARER',
		"oauthbearer.sasl.jaas.config=$package.OAuthBearerLoginModule required;",
		"oauthbearer.sasl.server.callback.handler.class=$package.OAuthBearerValidatorCallbackHandler");

	return (
		'listener.name.oidc.ssl.keystore.type=PEM',
		'listener.name.oidc.ssl.keystore.location=' . certificates() . '/server.pem',
		"sasl.oauthbearer.jwks.endpoint.url=$jwks",
		# With its default class, Kafka 4.1.0 checks neither the signature nor the audience.
		"sasl.oauthbearer.jwt.validator.class=$package.BrokerJwtValidator",
		'sasl.oauthbearer.expected.audience=kafka',
		'sasl.oauthbearer.clock.skew.seconds=0',
		'connections.max.reauth.ms=3600000',
		map { ("listener.name.oidc.$_", "listener.name.open_oidc.$_") } @of_listener);
}

# The command that runs a class of test/java.
sub java
{
	my (@arguments) = @_;

	return ($ENV{DLT_JAVA}, '-classpath', $ENV{DLT_CLASSPATH}, '-Djava.net.preferIPv4Stack=true',
		'-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', @arguments);
}

sub run_broker
{
	my ($self, @format) = @_;

	@$self{qw(pid lifeline)} =
	  start_process($self->{log}, java(@{ $self->{jvm} }, qw(Lifeline Broker), "$self->{folder}/server.properties", @format));
	return;
}

sub wait_until_ready
{
	my ($self) = @_;
	my $deadline = time + 180;

	for my $listener (sort keys %{ $self->{ports} })
	{
		until (IO::Socket::INET->new($self->bootstrap($listener)))
		{
			delete $self->{pid} if waitpid($self->{pid}, WNOHANG) != 0;
			croak "Kafka did not start:\n" . qx{tail -n 30 '$self->{log}'} if !$self->{pid} || time > $deadline;
			usleep(50_000);
		}
	}
	return $self->{call}->('connect');
}

sub start
{
	my ($self) = @_;

	$self->run_broker;
	return $self->wait_until_ready;
}

sub end_with
{
	my ($self, $signal) = @_;
	my $pid = delete $self->{pid} or return;

	kill $_, $pid for $signal, 'CONT';
	waitpid $pid, 0;
	return;
}

sub stop
{
	my ($self) = @_;

	return $self->end_with('TERM');
}

sub crash
{
	my ($self) = @_;

	return $self->end_with('KILL');
}

sub restart
{
	my ($self) = @_;

	$self->stop;
	return $self->start;
}

sub flip_log
{
	my ($self, $topic) = @_;

	open my $file, '+<:raw', "$self->{folder}/data/$topic-0/" . '0' x 20 . '.log' or croak "could not open the log of $topic: $!";
	read $file, my $bytes, -s $file;
	seek $file, 0, 0;
	print {$file} ~$bytes;
	return close $file;
}

sub freeze
{
	my ($self) = @_;

	return kill 'STOP', $self->{pid};
}

sub thaw
{
	my ($self) = @_;

	kill 'CONT', $self->{pid};
	return $self->wait_until_ready;
}

sub bootstrap
{
	my ($self, $listener) = @_;

	return '127.0.0.1:' . $self->{ports}{ $listener // 'PLAINTEXT' };
}

sub create_server
{
	my ($self, $node, $name, %options) = @_;

	$options{'bootstrap.servers'} //= $self->bootstrap;
	return $node->sql("CREATE SERVER $name FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("
		  . join(', ', map { qq{"$_" } . literal($options{$_}) } sort keys %options) . ')');
}

sub create_topic
{
	my ($self, $topic, %config) = @_;
	my $partitions = delete $config{partitions} // 1;

	return $self->{call}
	  ->('create_topics', topics => ref $topic ? $topic : [$topic], partitions => $partitions, config => \%config);
}

sub delete_topic
{
	my ($self, $topic) = @_;

	return $self->{call}->('delete_topic', topic => $topic);
}

sub configure_topic
{
	my ($self, $topic, $name, $value) = @_;

	return $self->{call}->('configure_topic', topic => $topic, name => $name, value => $value);
}

sub add_partitions
{
	my ($self, $topic, $total) = @_;

	return $self->{call}->('add_partitions', topic => $topic, total => $total);
}

sub delete_records
{
	my ($self, $topic, $partition, $before) = @_;

	return $self->{call}->('delete_records', topic => $topic, partition => $partition, before => $before);
}

sub forbid
{
	my ($self, $topic, @operations) = @_;

	return $self->{call}->('forbid', topic => $topic, operations => \@operations);
}

sub forbid_group
{
	my ($self, $group, @operations) = @_;

	return $self->{call}->('forbid', topic => $group, operations => \@operations, kind => 'group');
}

sub consumer_groups
{
	my ($self, @arguments) = @_;
	my @tool = ('org.apache.kafka.tools.consumer.group.ConsumerGroupCommand', '--bootstrap-server', $self->bootstrap);

	open my $output, '-|', java(@quick_jvm, @tool, @arguments) or croak "could not run Java: $!";
	my @lines = map { [split] } grep { /\S/ } <$output>;

	close $output or croak 'kafka-consumer-groups failed';
	return @lines;
}

sub group_offsets
{
	my ($self, $group) = @_;

	return $self->{call}->('group_offsets', group => $group);
}

sub join_group
{
	my ($self, $group, $topic) = @_;

	return $self->{call}->('join_group', group => $group, topic => $topic);
}

sub leave_group
{
	my ($self) = @_;

	return $self->{call}->('leave_group');
}

sub topics
{
	my ($self) = @_;

	return @{ $self->{call}->('topics') };
}

sub describe_topic
{
	my ($self, $topic) = @_;

	return $self->{call}->('describe_topic', topic => $topic);
}

sub offsets
{
	my ($self, $topic) = @_;

	return @{ $self->{call}->('offsets', topic => $topic) };
}

sub as_message
{
	my ($given) = @_;

	return ref $given ? $given : { value => $given };
}

sub produce_with
{
	my ($self, $settings, $topic, @messages) = @_;

	@messages = map { as_message($_) } @messages;
	return @{ $self->{call}->('produce', topic => $topic, messages => \@messages, settings => $settings) };
}

sub produce
{
	my ($self, @arguments) = @_;

	return $self->produce_with(undef, @arguments);
}

sub produce_series
{
	my ($self, $topic, $from, $to, $message) = @_;

	return $self->{call}->('produce_series', topic => $topic, first => $from, last => $to, template => as_message($message));
}

sub start_load
{
	my ($self, $topic, $from, $rate, $message) = @_;

	return $self->{call}->('start_load', topic => $topic, first => $from, rate => $rate, template => as_message($message));
}

sub stop_load
{
	my ($self) = @_;

	return $self->{call}->('stop_load');
}

sub begin
{
	my ($self) = @_;

	return $self->{call}->('begin');
}

sub commit
{
	my ($self) = @_;

	return $self->{call}->('end', commit => 1);
}

sub abort
{
	my ($self) = @_;

	return $self->{call}->('end', commit => 0);
}

sub produce_from_java
{
	my ($self, $topic, @keys) = @_;

	open my $output, '-|', java(@quick_jvm, 'ProduceKeys', $self->bootstrap, $topic, map { unpack 'H*', $_ } @keys)
	  or croak "could not run Java: $!";
	chomp(my @partitions = <$output>);
	close $output or croak 'the Java producer failed';
	return @partitions;
}

sub consume
{
	my ($self, $topic, %options) = @_;
	my $messages = $self->{call}->('consume', topic => $topic);

	for my $message ($options{registry} ? @$messages : ())
	{
		$message->{"avro_$_"} = $options{registry}->decode($message->{$_})
		  for grep { ($message->{$_} // '') =~ /\A\0.{4}/s } qw(key value);
	}
	return @$messages;
}

1;
