# Protobuf messages from Google's library and Confluent's serializer, which registers their schemas.
#
#   my $protobuf = Dlt::Protobuf->new($registry);
#   $protobuf->serialize($topic, { 'a.proto' => $text }, 'shop.Order', [ 'id: 1', 'id: 2' ])
#       Messages are given in Protobuf's text format, and returned as bytes.  Further options:
#       is_key => 1, and in_header => 1 for a hash of a value and headers.
#   $protobuf->random($topic, $seed, $count)       # { schema, messages, rows }; the rows are JSON text
#
# The serializer registers descriptors in base64, which the stand-in keeps.  Confluent's registry
# would answer with text.  For that:
#
#   my $id = $protobuf->register($subject, $text, 'b.proto' => 'subject of b');    # refers to version 1
#   with_id($id, @messages)
package Dlt::Protobuf;

use strict;
use warnings;

use Dlt::OutsideServer qw(python);
use Exporter qw(import);

our @EXPORT_OK = qw(with_id);

sub new
{
	my ($class, $registry) = @_;

	return bless { registry => $registry, call => python('protobuf_client.py', $registry->url) }, $class;
}

sub serialize
{
	my ($self, $topic, $files, @rest) = @_;
	my ($name, $texts, %options) = @rest;

	return @{ $self->{call}->('serialize', topic => $topic, files => $files, name => $name, texts => $texts, %options) };
}

sub random
{
	my ($self, $topic, $seed, $count) = @_;

	return $self->{call}->('random', topic => $topic, seed => 0 + $seed, count => $count);
}

sub register
{
	my ($self, $subject, $text, %imports) = @_;
	my @references = map { { name => $_, subject => $imports{$_}, version => 1 } } sort keys %imports;

	return $self->{registry}->register($subject, $text, type => 'PROTOBUF', references => \@references);
}

sub with_id
{
	my ($id, @messages) = @_;

	return map { pack('xN', $id) . substr $_, 5 } @messages;
}

1;
