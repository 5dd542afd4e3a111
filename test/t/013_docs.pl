# The SQL in the documentation runs, and prints what the documentation shows.
#
# Each file's "sql" blocks run in order, in one session of a new database.  The extension is there
# already, unless the file creates it.  A "text" block right after a "sql" block is the output of
# that block's last statement.  A block marked "csv PATH" is a file in /srv/landing, for which a
# temporary folder stands in, and one marked "parquet PATH" is turned into such a file.  One marked "json TOPIC" has a message on each line, and a real broker
# stands in for kafka:9092.
#
# A "console" block has commands, each after "$ " and followed by what it prints, where "..." is
# anything.  They run in a temporary folder, after the SQL.  A block marked "sql PATH" or "yaml PATH"
# is a file in that folder.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Node;
use Dlt::Parquet;
use Dlt::Project;
use File::Basename qw(dirname);
use File::Path qw(make_path);
use File::Spec;
use FindBin;
use PostgreSQL::Test::Utils;
use Test::More;

my $root = File::Spec->rel2abs($ENV{DLT_ROOT} // "$FindBin::RealBin/../..");
my $landing = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir());
my $separator = '-- next block --';
my $kafka = $ENV{DLT_JAVA} ? Dlt::Kafka->launch : undef;

# A file's "sql" blocks, each as { line, sql }, with { shown } if its output follows.  This also
# writes the files and messages that it shows.
sub examples_in
{
	my ($markdown) = @_;
	my (@examples, $end_of_sql);

	while ($markdown =~ /^([ ]*)(`{3,})([^`\n]*)\n(.*?)^\1\2[ ]*$/msg)
	{
		my ($indent, $language, $body, $start, $end) = ($1, $3, $4, $-[0], $+[0]);

		$body =~ s/^$indent//mg;
		if (my ($path) = $language =~ /^csv (\S+)$/)
		{
			make_path(dirname("$landing/$path"));
			append_to_file("$landing/$path", $body);
		}
		elsif (my ($file) = $language =~ /^parquet (\S+)$/)
		{
			Dlt::Parquet->new->call('from_csv', path => "$landing/$file", text => $body);
		}
		elsif (my ($topic) = $language =~ /^json (\S+)$/)
		{
			$kafka->create_topic($topic);
			$kafka->produce($topic, split /\n/, $body);
		}
		elsif ($language eq 'sql')
		{
			$body =~ s{kafka:9092}{$kafka->bootstrap}ge;
			$body =~ s{/srv/landing}{$landing}g;
			push @examples, { line => 1 + (substr($markdown, 0, $start) =~ tr/\n//), sql => $body };
			$end_of_sql = $end;
		}
		elsif ($language eq 'text'
			&& @examples
			&& substr($markdown, $end_of_sql, $start - $end_of_sql) !~ /\S/)
		{
			$examples[-1]{shown} = $body;
		}
	}
	return @examples;
}

sub normalized
{
	my ($output) = @_;

	$output =~ s/[ ]+$//mg;
	$output =~ s/^[(]\d+ rows?[)]$//mg;
	$output =~ s/\A\n+|\n+\z//g;
	return $output;
}

# psql's timing lines tell where the output of each statement ends.
sub last_output
{
	my ($printed) = @_;
	my @outputs = grep { /\S/ } split /^Time: \S+ ms.*$/m, $printed // '';

	return $outputs[-1] // '';
}

sub check_commands
{
	my ($node, $file, $markdown) = @_;
	my $project = Dlt::Project->new($node);

	while ($markdown =~ /^```(\w+)(?: (\S+))?\n(.*?)^```$/msg)
	{
		my ($language, $path, $body) = ($1, $2, $3);

		$project->put($path => $body) if $path && $language =~ /^(?:sql|yaml)$/;
		next if $language ne 'console';
		for my $step (grep { $_ ne '' } split /^\$ /m, $body)
		{
			my ($command, $shown) = split /\n/, $step, 2;
			my (undef, $output) = $project->execute('sh', '-c', "{ $command\n} 2>&1");
			my $pattern = join '.*', map { quotemeta } split /\s*[.]{3}\s*/, normalized($shown), -1;

			like(normalized($output), qr/\A$pattern\z/s, "$file: $command");
		}
	}
	return;
}

my $node = Dlt::Node->create('docs');
$node->start;

my @manuals = -d "$root/docs" ? sort grep { /[.]md$/ } slurp_dir("$root/docs") : ();
for my $file ('README.md', map { "docs/$_" } @manuals)
{
	my $markdown = slurp_file("$root/$file");

	next if !$kafka && $markdown =~ /kafka:9092/;
	next if !Dlt::Parquet::is_available() && $markdown =~ /^```parquet/m;
	my @examples = examples_in($markdown);

	ok(scalar @examples, 'README.md has examples') if $file eq 'README.md';
	next if !@examples && $markdown !~ /^```console$/m;

	$node->use_new_database($file);
	$node->sql('CREATE EXTENSION dlt')
	  if !grep { $_->{sql} =~ /CREATE EXTENSION .*\bdlt\b/i } @examples;

	my ($status, $output, $messages) =
	  $node->attempt(<<~"SQL" . join '', map { "\\echo '$separator'\n$_->{sql};\n" } @examples);
		\\cd '$root'
		\\pset format aligned
		\\pset tuples_only off
		\\timing on
		\\set QUIET off
		SQL
	my (undef, @printed) = split /^\Q$separator\E$/m, $output, -1;

	if (!is($status, 0, "$file runs"))
	{
		diag "in the block at $file:$examples[$#printed]{line}:\n$messages";
		next;
	}
	for my $index (grep { defined $examples[$_]{shown} } 0 .. $#examples)
	{
		is(
			normalized(last_output($printed[$index])),
			normalized($examples[$index]{shown}),
			"$file:$examples[$index]{line} prints what is shown");
	}
	check_commands($node, $file, $markdown);
}

done_testing();
