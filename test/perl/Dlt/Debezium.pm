# Real Debezium under Kafka Connect, and Apicurio's schema registry, on 127.0.0.1.
#
#   my $debezium = Dlt::Debezium->new($kafka, $node);    # starts the registry
#   $debezium->add_connector('shop', 'avro', 'table.include.list' => 'public.orders');
#   $debezium->start;                  # all the connectors; their topics are NAME.SCHEMA.TABLE
#   $debezium->crash;                  # at the next start, they send again what came after their last saved offsets
#   $debezium->registry_url            # of Confluent's API
#   $debezium->must_be_running;        # dies with the log if a server or a connector has failed
#
# A connector writes 'json' without schemas, 'schemas' (JSON with them) or 'avro'.  All else is as
# Debezium has it by default.  The node needs to allow logical replication and to listen on 127.0.0.1, and the
# broker to create topics unasked.  Both servers end with the test, however that ends.
package Dlt::Debezium;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::OutsideServer qw(free_port quick_jvm start_process write_file);
use File::Temp qw(tempdir);
use HTTP::Tiny;
use POSIX qw(WNOHANG);
use PostgreSQL::Test::Utils;
use Time::HiRes qw(usleep);

sub new
{
	my ($class, $kafka, $node) = @_;
	my $self = bless { kafka => $kafka, node => $node, folder => tempdir(CLEANUP => 1), connectors => [] }, $class;

	$self->{registry_port} = free_port();
	$self->run_java(
		'apicurio', $ENV{DLT_APICURIO}, '-Dquarkus.http.host=127.0.0.1',
		"-Dquarkus.http.port=$self->{registry_port}", qw(Lifeline io.apicurio.registry.RegistryQuarkusMain));
	return $self;
}

sub run_java
{
	my ($self, $name, $class_path, @arguments) = @_;
	my %server = (log => "$PostgreSQL::Test::Utils::log_path/$name.log");

	@server{qw(pid lifeline)} = start_process($server{log}, $ENV{DLT_JAVA}, '-classpath', $class_path,
		'-Djava.net.preferIPv4Stack=true', quick_jvm(), @arguments);
	$self->{servers}{$name} = \%server;
	return;
}

sub registry_url
{
	my ($self, $api) = @_;

	return "http://127.0.0.1:$self->{registry_port}/apis/" . ($api // 'ccompat/v6');
}

sub converter_settings
{
	my ($self, $form, $part) = @_;

	if ($form eq 'avro')
	{
		my $prefix = "$part.converter.apicurio.registry";

		return (
			"$part.converter" => 'io.apicurio.registry.utils.converter.AvroConverter',
			"$prefix.url" => $self->registry_url('registry/v2'),
			"$prefix.auto-register" => 'true',
			"$prefix.as-confluent" => 'true',
			"$prefix.headers.enabled" => 'false',
			"$prefix.use-id" => 'contentId',
			'schema.name.adjustment.mode' => 'avro');
	}
	return (
		"$part.converter" => 'org.apache.kafka.connect.json.JsonConverter',
		"$part.converter.schemas.enable" => $form eq 'schemas' ? 'true' : 'false');
}

sub write_properties
{
	my ($self, $name, %settings) = @_;
	my $path = "$self->{folder}/$name.properties";

	write_file($path, map { "$_=$settings{$_}\n" } sort keys %settings);
	return $path;
}

sub add_connector
{
	my ($self, $name, $form, %settings) = @_;

	push @{ $self->{connectors} },
	  $self->write_properties(
		$name,
		name => $name,
		'connector.class' => 'io.debezium.connector.postgresql.PostgresConnector',
		'plugin.name' => 'pgoutput',
		'database.hostname' => '127.0.0.1',
		'database.port' => $self->{node}->port,
		'database.user' => scalar getpwuid $>,
		'database.dbname' => $self->{node}->database,
		'topic.prefix' => $name,
		'slot.name' => $name,
		'publication.name' => $name,
		'publication.autocreate.mode' => 'filtered',
		(map { $self->converter_settings($form, $_) } qw(key value)), %settings);
	return;
}

sub start
{
	my ($self) = @_;
	my $worker = $self->write_properties(
		'worker',
		'bootstrap.servers' => $self->{kafka}->bootstrap,
		'listeners' => 'http://127.0.0.1:' . free_port(),
		'plugin.discovery' => 'service_load',
		'offset.storage.file.filename' => "$self->{folder}/offsets",
		'offset.flush.interval.ms' => 2000,
		# So that added partitions are used within the time of a test.
		'producer.metadata.max.age.ms' => 500,
		map { $self->converter_settings('json', $_) } qw(key value));

	until (HTTP::Tiny->new(http_proxy => undef, proxy => undef)->get($self->registry_url . '/subjects')->{success})
	{
		$self->must_be_running;
		usleep(200_000);
	}
	$self->run_java('connect', $ENV{DLT_DEBEZIUM}, '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
		qw(Lifeline org.apache.kafka.connect.cli.ConnectStandalone),
		$worker, @{ $self->{connectors} });
	return;
}

sub crash
{
	my ($self) = @_;
	my $pid = delete($self->{servers}{connect})->{pid};

	kill 'KILL', $pid;
	waitpid $pid, 0;
	return;
}

sub must_be_running
{
	my ($self) = @_;

	for my $server (values %{ $self->{servers} })
	{
		next if waitpid($server->{pid}, WNOHANG) == 0 && !(-e $server->{log} && slurp_file($server->{log}) =~ /unrecoverable exception/);
		croak "a server has failed:\n" . qx{tail -n 60 '$server->{log}'};
	}
	return;
}

1;
