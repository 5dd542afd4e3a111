# What the outside servers share: free ports, certificates, JVMs, and a Python process to call.
#
# Benchmarks use these modules too, so PostgreSQL's TAP modules may be absent.
package Dlt::OutsideServer;

use strict;
use warnings;
use feature qw(state);

use Carp qw(croak);
use Exporter qw(import);
use File::Temp qw(tempdir);
use IO::Socket::INET;
use IPC::Open2 qw(open2);
use JSON::PP;
use POSIX ();
use Test::More ();

our @EXPORT_OK = qw(need_rig free_port certificates python quick_jvm start_process write_file);

my $json = JSON::PP->new->ascii;

sub need_rig
{
	return if $ENV{DLT_PYTHON} && $ENV{DLT_JAVA} && $ENV{DLT_CLASSPATH};
	return Test::More::plan(skip_all => 'needs Kafka and its clients, which "make test" installs');
}

# The port is below those that the system hands out, so it stays free while its server is down.
# The seed of rand() may be the same in another test, hence the process's number.
sub free_port
{
	state $port = 12_000 + $$ % 1000 * 20;

	1 until IO::Socket::INET->new(LocalAddr => '127.0.0.1', LocalPort => ++$port, Listen => 1);
	return $port;
}

sub write_file
{
	my ($path, @content) = @_;

	open my $file, '>', $path or croak "could not create $path: $!";
	print {$file} @content;
	close $file or croak "could not write $path: $!";
	return;
}

# A folder that holds NAME.crt and NAME.key for "ca", for "server" (127.0.0.1) and "client", which
# it signed, and for "stranger", another authority.  client.locked.key has the password "key-secret".
sub certificates
{
	state $folder;

	return $folder if $folder;
	$folder = tempdir(CLEANUP => 1);
	my $output = qx{exec 2>&1; set -e; cd '$folder'
		new() {
			name=\$1; shift
			openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \\
				-subj /CN=\$name -keyout \$name.key -out \$name.crt "\$@"
		}
		new ca
		new stranger
		signed='-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE'
		new server \$signed -addext subjectAltName=IP:127.0.0.1
		new client \$signed
		openssl pkcs8 -topk8 -in client.key -out client.locked.key -passout pass:key-secret
		cat server.key server.crt >server.pem
		cat client.key client.crt >client.pem};

	croak "could not make certificates: $output" if $? != 0;
	return $folder;
}

# Options for a JVM that is to start quickly and run briefly.
sub quick_jvm
{
	return qw(-Xms256m -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData
	  -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -XX:-PrintWarnings);
}

# Run a command with its output in a log.  Return its process id and a pipe to its input, which
# closes when the test ends; test/java/Lifeline.java then halts.
sub start_process
{
	my ($log_path, @command) = @_;

	pipe my $input, my $lifeline or croak "could not make a pipe: $!";
	my $pid = fork // croak "could not fork: $!";
	return ($pid, $lifeline) if $pid;

	open my $log, '>>', $log_path or POSIX::_exit(1);
	POSIX::dup2(fileno $input, 0);
	POSIX::dup2(fileno $log, $_) for 1, 2;
	close $log;
	exec @command or POSIX::_exit(1);
}

# Start a program of test/python, and return a function that calls its methods by name, with named
# arguments.  The program ends when its input does.
sub python
{
	my ($program, @arguments) = @_;

	open2(my $replies, my $calls, $ENV{DLT_PYTHON}, '-B', "$ENV{DLT_ROOT}/test/python/$program", @arguments);
	return sub {
		my ($method, %arguments) = @_;

		print {$calls} $json->encode([ $method, \%arguments ]), "\n";
		my $reply = $json->decode(readline($replies) // croak "$program has ended");

		croak "$method failed: $reply->{error}" if $reply->{error};
		return $reply->{result};
	};
}

1;
