# A stand-in for Confluent's schema registry on 127.0.0.1, and fastavro to write and read Avro.
#
#   my $registry = Dlt::Registry->launch;          # login => 'user:password', tls => 1
#   $registry->url
#   $registry->stop, ->start                       # it keeps its schemas and its port
#   $registry->fail_with(50001)                    # answer everything with this error; undef ends it
#   $registry->hang(1)                             # accept requests but do not answer, until hang(0)
#   $registry->act_old(1)                          # know no GUIDs, and find an id only under its own subjects
#   $registry->requests                            # ('GET /schemas/ids/1', ...) since the last call
#
# These work while it is stopped:
#
#   my $id = $registry->register($subject, $schema);    # JSON text or a structure; further options:
#       references => [ { name => ..., subject => ..., version => 1 } ], type => 'PROTOBUF', unchecked => 1
#       A subject like ":.context:name" is in a context with its own ids, which the calls below do not see.
#   $registry->soft_delete($subject)
#   $registry->subjects                            # { subject => [ the id of each version ] }
#   $registry->schema($id)                         # { schema, guid, references, schemaType }
#   $registry->encode($id, $datum)                 # bytes: a zero, the id, and the Avro
#   $registry->encode_bare($id, $datum)            # the Avro alone
#   $registry->guid_header($id)                    # bytes for the header __value_schema_id or __key_schema_id
#   $registry->decode($bytes)                      # the datum, from framed bytes
#   $registry->decode_bare($id, $bytes)
#
# A datum to encode is a structure, or JSON text in UTF-8.  Dates and times are given as Avro's
# numbers.  What JSON lacks is written {"$bytes": "\u00ff"}, {"$decimal": "1.50"}, {"$float": "nan"} and
# {"$union": ["branch", value]}.  A decoded datum has bytes as "\xff", decimals as strings, and dates
# and times in ISO 8601.  With tls, the authority is ca.crt in Dlt::OutsideServer::certificates().
#
# Without the rig, launch skips the whole test, so call it before any assertion.
package Dlt::Registry;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::OutsideServer qw(need_rig free_port certificates python);
use Encode ();
use JSON::PP;

my $json = JSON::PP->new->canonical;

sub launch
{
	my ($class, %options) = @_;

	need_rig();
	my $self = bless { %options, port => free_port(), call => python('registry.py') }, $class;

	$self->start;
	return $self;
}

sub url
{
	my ($self) = @_;

	return ($self->{tls} ? 'https' : 'http') . "://127.0.0.1:$self->{port}";
}

sub start
{
	my ($self) = @_;
	my @tls = $self->{tls} ? (certificate => certificates() . '/server.pem') : ();

	return $self->{call}->('start', port => $self->{port}, login => $self->{login}, @tls);
}

sub stop
{
	my ($self) = @_;

	return $self->{call}->('stop');
}

sub fail_with
{
	my ($self, $code) = @_;

	return $self->{call}->('fail_with', code => $code);
}

sub hang
{
	my ($self, $on) = @_;

	return $self->{call}->('hang', on => $on ? 1 : 0);
}

sub act_old
{
	my ($self, $on) = @_;

	return $self->{call}->('act_old', on => $on ? 1 : 0);
}

sub soft_delete
{
	my ($self, $subject) = @_;

	return $self->{call}->('delete', subject => $subject);
}

sub requests
{
	my ($self) = @_;

	return @{ $self->{call}->('requests') };
}

sub as_json
{
	my ($given) = @_;

	return ref $given ? $json->encode($given) : Encode::decode('UTF-8', $given);
}

sub register
{
	my ($self, $subject, $schema, %options) = @_;
	my %body = (schema => as_json($schema), schemaType => $options{type} // 'AVRO', references => $options{references});

	return $self->{call}->('register', subject => $subject, body => \%body, check => $options{unchecked} ? 0 : 1);
}

sub subjects
{
	my ($self) = @_;

	return $self->{call}->('subjects');
}

sub schema
{
	my ($self, $id) = @_;

	return $self->{call}->('schema', number => $id);
}

sub encode_bare
{
	my ($self, $id, $datum) = @_;

	return $self->{call}->('encode', number => $id, datum => as_json($datum));
}

sub encode
{
	my ($self, $id, $datum) = @_;

	return pack('CN', 0, $id) . $self->encode_bare($id, $datum);
}

sub guid_header
{
	my ($self, $id) = @_;

	return pack 'CH32', 1, $self->schema($id)->{guid} =~ tr/-//dr;
}

sub decode_bare
{
	my ($self, $id, $bytes) = @_;

	return $self->{call}->('decode', number => $id, data => $bytes);
}

sub decode
{
	my ($self, $bytes) = @_;
	my ($magic, $id, $rest) = unpack 'CNa*', $bytes;

	croak 'the bytes lack the framing of a registry' if length $bytes < 5 || $magic != 0;
	return $self->decode_bare($id, $rest);
}

1;
