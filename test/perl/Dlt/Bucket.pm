# MinIO on 127.0.0.1 with the bucket "lake", boto3 to write to it, and a proxy to read it through.
#
#   my $bucket = Dlt::Bucket->launch;
#   $bucket->volume($name, path => 's3://lake/x')  # the SQL for a server and PUBLIC's mapping; undef drops an option
#   $bucket->endpoint, ->tls_endpoint              # the authority is ca.crt in Dlt::OutsideServer::certificates()
#   $bucket->put($key => $bytes, ...)              # keys are characters
#   $bucket->put_in_parts($key, $bytes)            # which gives another ETag
#   $bucket->upload($key, $file), ->copy($from, $to), ->remove($key)
#   $bucket->put_standin($key => $bytes, ...)      # into s3://standin, which the proxy keeps in memory
#   $bucket->make_public
#   $bucket->session                               # temporary keys, and their token
#   $bucket->requests                              # ({ target, host, port, bytes }, ...) since the last call
#   $bucket->slow_down($seconds, $one_at_a_time)   # delay each request
#   $bucket->inject(\%fault, ...)                  # in place of the faults before
#
# A fault meets the requests whose path and query match its pattern "on": all of them, or so many
# "times", perhaps "after" so many.  What it does:
#
#   status => 503, body => ...                     answer in the server's place
#   headers => { ... }, edit => [ $pattern, $new ] change the answer
#   without => 'Range'                             change the request
#   cut => 1, reset => 1, hang => 1                send half the body; hang up; never answer
#   first => [ 'remove', $key ]                    call a method of test/python/bucket.py beforehand
#
# Without MinIO, launch skips the whole test, so call it before any assertion.
package Dlt::Bucket;

use strict;
use warnings;

use Dlt::OutsideServer qw(free_port certificates python);
use Dlt::Sql qw(literal);
use File::Temp qw(tempdir);
use Test::More ();

my @launched;

# MinIO must be gone before its folder is removed.
END
{
	local $? = $?;
	$_->{call}->('stop') for @launched;
}

sub launch
{
	my ($class) = @_;

	Test::More::plan(skip_all => 'needs MinIO, which "make test" installs with micromamba') if !$ENV{DLT_MINIO};
	my $self = bless { call => python('bucket.py') }, $class;

	@{$self}{qw(port tls_port)} = @{
		$self->{call}->(
			'start',
			folder => tempdir(CLEANUP => 1),
			port => free_port(),
			certificate => certificates() . '/server.pem')
	};
	push @launched, $self;
	return $self;
}

sub endpoint
{
	my ($self) = @_;

	return "http://127.0.0.1:$self->{port}";
}

sub tls_endpoint
{
	my ($self) = @_;

	return "https://127.0.0.1:$self->{tls_port}";
}

sub volume
{
	my ($self, $name, %given) = @_;
	my %options = (path => 's3://lake', endpoint => $self->endpoint, region => 'eu-west-1', %given);
	my $list = join ', ', map { "$_ " . literal($options{$_}) } grep { defined $options{$_} } sort keys %options;

	return <<~"SQL";
		CREATE SERVER $name FOREIGN DATA WRAPPER dlt_files OPTIONS ($list);
		CREATE USER MAPPING FOR PUBLIC SERVER $name OPTIONS (access_key_id 'tester', secret_access_key 'tester-secret');
		SQL
}

sub put
{
	my ($self, %objects) = @_;

	return $self->{call}->('put', objects => \%objects);
}

sub put_standin
{
	my ($self, %objects) = @_;

	return $self->{call}->('put', objects => \%objects, standin => 1);
}

sub put_in_parts
{
	my ($self, $key, $bytes) = @_;

	return $self->{call}->('put_in_parts', key => $key, body => $bytes);
}

sub upload
{
	my ($self, $key, $file) = @_;

	return $self->{call}->('upload', key => $key, file => $file);
}

sub copy
{
	my ($self, $from, $to) = @_;

	return $self->{call}->('copy', source => $from, key => $to);
}

sub remove
{
	my ($self, $key) = @_;

	return $self->{call}->('remove', key => $key);
}

sub make_public
{
	my ($self) = @_;

	return $self->{call}->('make_public');
}

sub session
{
	my ($self) = @_;

	return @{ $self->{call}->('session') };
}

sub requests
{
	my ($self) = @_;

	return @{ $self->{call}->('requests') };
}

sub slow_down
{
	my ($self, $seconds, $one_at_a_time) = @_;

	return $self->{call}->('slow_down', seconds => 0 + $seconds, one_at_a_time => $one_at_a_time ? 1 : 0);
}

sub inject
{
	my ($self, @faults) = @_;

	return $self->{call}->('inject', faults => \@faults);
}

1;
