# An OpenID Connect server on 127.0.0.1, which signs real JWTs.  Client NAME has the secret "NAME-secret".
#
#   my $issuer = Dlt::TokenServer->launch;
#   $issuer->url('/token'), ->tls_url('/token')    # "/keys" is its JWKS
#   $issuer->closed_url                            # one that refuses connections; call it once
#   $issuer->behave(life => 2)                     # in place of earlier settings; the others are:
#       audience => 'other', unstated => 1 (no expires_in), hang => 1, status => 500 with body => $text
#   $issuer->token                                 # a good one
#   $issuer->requests                              # since the last call: the form's fields, path and client
#   $issuer->relay($address), ->relayed            # an address that leads to another, and all that has passed
#
# At any other path it plays a schema registry that wants one of its tokens, and has one JSON Schema
# with an integer "id".  Such a request is listed with its headers.
package Dlt::TokenServer;

use strict;
use warnings;

use Dlt::OutsideServer qw(need_rig free_port certificates python);

sub launch
{
	my ($class) = @_;

	need_rig();
	my $self = bless { port => free_port(), tls_port => free_port(), call => python('token_server.py') }, $class;

	$self->{call}->('start', %$self{qw(port tls_port)}, folder => certificates());
	return $self;
}

sub url
{
	my ($self, $path) = @_;

	return "http://127.0.0.1:$self->{port}$path";
}

sub tls_url
{
	my ($self, $path) = @_;

	return "https://127.0.0.1:$self->{tls_port}$path";
}

sub closed_url
{
	my ($self) = @_;

	return 'http://127.0.0.1:' . $self->{call}->('closed_port');
}

sub behave
{
	my ($self, %settings) = @_;

	return $self->{call}->('behave', %settings);
}

sub token
{
	my ($self) = @_;

	return $self->{call}->('token');
}

sub requests
{
	my ($self) = @_;

	return @{ $self->{call}->('requests') };
}

sub relay
{
	my ($self, $address) = @_;
	my $port = free_port();

	$self->{call}->('relay', port => $port, target => $address =~ s/.*://r);
	return "127.0.0.1:$port";
}

sub relayed
{
	my ($self) = @_;

	return $self->{call}->('relayed');
}

1;
