# A project in a temporary folder, and pgdlt run in it.
package Dlt::Project;

use strict;
use warnings;

use Carp qw(croak);
use File::Basename qw(dirname);
use File::Path qw(make_path);
use File::Temp qw(tempdir);
use IPC::Run;
use JSON::PP;

# The files are by their paths.  "node" may be undef, and then there is no server to reach.
sub new
{
	my ($class, $node, %files) = @_;
	my $self = bless { node => $node, root => tempdir(CLEANUP => 1, TMPDIR => 1) }, $class;

	$self->put(%files);
	return $self;
}

sub root
{
	my ($self) = @_;

	return $self->{root};
}

# Write files, as bytes.  One whose text is undef is removed.
sub put
{
	my ($self, %files) = @_;

	while (my ($name, $text) = each %files)
	{
		my $path = "$self->{root}/$name";

		unlink $path;
		next if !defined $text;
		make_path(dirname($path));
		open my $file, '>:raw', $path or croak "$path: $!";
		print {$file} $text;
		close $file or croak "$path: $!";
	}
	return;
}

# Run any command in the folder; return its exit status, its output and its messages.
sub execute
{
	my ($self, @command) = @_;
	my $node = $self->{node};
	my ($output, $messages) = ('', '');
	local $ENV{PGHOST} = $node ? $node->host : "$self->{root}/no server";
	local $ENV{PGPORT} = $node ? $node->port : 5432;
	local $ENV{PGDATABASE} = $node ? $node->database : 'none';

	# pgdlt leaves its memory to exit().
	local $ENV{ASAN_OPTIONS} = 'detect_leaks=0:abort_on_error=1';
	IPC::Run::run(\@command, \undef, \$output, \$messages,
		init => sub { chdir $self->{root} or croak $! });
	croak "@command died of signal @{[ $? & 127 ]}:\n$messages" if $? & 127;
	return ($? >> 8, $output, $messages);
}

# The same for pgdlt.  The arguments are separated by spaces.
sub attempt
{
	my ($self, $arguments) = @_;

	return $self->execute('pgdlt', split ' ', $arguments);
}

# Run pgdlt, which must succeed, and return its output.
sub run
{
	my ($self, $arguments) = @_;
	my ($status, $output, $messages) = $self->attempt($arguments);

	croak "pgdlt $arguments exited with $status:\n$output$messages" if $status != 0;
	return $output;
}

# What pgdlt prints with --json, with its exit status as "status".
sub json
{
	my ($self, $arguments) = @_;
	my ($status, $output) = $self->attempt("$arguments --json");

	return { %{ decode_json($output) }, status => $status };
}

# One column of the datasets that a successful command lists, by their names.
sub column
{
	my ($self, $arguments, $column) = @_;
	my $result = decode_json($self->run("$arguments --json"));

	return { map { $_->{dataset} => $_->{$column} } @{ $result->{datasets} } };
}

1;
