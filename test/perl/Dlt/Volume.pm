# The volume "landing" in a temporary folder, and ways to put files there and load them.
#
# Paths are within the volume, and contents are bytes.
package Dlt::Volume;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Sql qw(define_stream literal);
use Exporter qw(import);
use File::Basename qw(dirname);
use File::Path qw(make_path);
use IO::Compress::Gzip ();
use PostgreSQL::Test::Utils ();

our @EXPORT_OK = qw(gzipped read_files);

sub gzipped
{
	my ($bytes, @options) = @_;

	IO::Compress::Gzip::gzip(\$bytes, \my $packed, Time => 0, @options)
	  or croak 'could not gzip';
	return $packed;
}

# The SQL of a call.  Options are pairs of name and value.
sub read_files
{
	my ($path, %options) = @_;
	my @arguments = map { "$_ => " . literal($options{$_}) } sort keys %options;

	return 'read_files(' . join(', ', literal("landing/$path"), @arguments) . ')';
}

# Create it in the node's current database.  "../NAME" is outside it, but in our temporary folder.
sub new
{
	my ($class, $node) = @_;
	my $root = PostgreSQL::Test::Utils::tempdir() . '/landing';

	make_path($root);
	$node->sql(
		'CREATE SERVER landing FOREIGN DATA WRAPPER dlt_files OPTIONS (path ' . literal($root) . ')');
	return bless { node => $node, root => $root, clock => time - 86_400 }, $class;
}

# Where a path is on disk.  The folders above it are made.
sub place
{
	my ($self, $path) = @_;

	make_path(dirname("$self->{root}/$path"));
	return "$self->{root}/$path";
}

# Date a file hours ago, so that no refresh waits for it, but later than any before.
sub backdate
{
	my ($self, $path) = @_;
	my $time = $self->{clock} += 1;

	utime $time, $time, $self->place($path) or croak "could not date $path: $!";
	return;
}

sub write_file
{
	my ($self, $mode, $path, $bytes) = @_;

	open my $file, "$mode:raw", $self->place($path) or croak "could not open $path: $!";
	print {$file} $bytes or croak "could not write $path: $!";
	close $file or croak "could not write $path: $!";
	return;
}

sub put
{
	my ($self, $path, $bytes) = @_;

	$self->write_file('>', $path, $bytes);
	return $self->backdate($path);
}

sub append
{
	my ($self, $path, $bytes) = @_;

	$self->write_file('>>', $path, $bytes);
	return $self->backdate($path);
}

sub put_link
{
	my ($self, $path, $target) = @_;

	symlink $target, $self->place($path) or croak "could not link $path: $!";
	return;
}

# A script that makes the table "loaded" anew, and loads a path into it.
sub loading
{
	my ($self, $path, %options) = @_;

	return
		"SET client_min_messages = warning; DROP TABLE IF EXISTS loaded;\n"
	  . define_stream('loaded', 'SELECT * FROM STREAM ' . read_files($path, %options))
	  . "SELECT FROM dlt.refresh('loaded');\n";
}

# Run a script, and return what it prints or else its error, from "ERROR:  <SQLSTATE>: " on.
sub outcome
{
	my ($self, $script) = @_;
	my ($status, $output, $messages) = $self->{node}->attempt("\\set VERBOSITY verbose\n$script");

	return $status == 0 ? $output =~ s/\A\n+//r : $messages =~ s/\A.*?(?=ERROR:  )//sr;
}

# The outcome of loading a path and then running a query.
sub load
{
	my ($self, $query, $path, %options) = @_;

	return $self->outcome($self->loading($path, %options) . $query);
}

1;
